"""Trains a small network on random data, with NCCL on GPUs or gloo without. Start it with torchrun."""

import argparse
import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--width", type=int, default=8192)
parser.add_argument("--batch-size", type=int, default=4096, help="For each rank.")
parser.add_argument("--timeout", type=float, default=120, help="Seconds that a collective may take.")
parser.add_argument("--crash-rank", type=int, help="A drill: this rank raises an exception half-way.")
parser.add_argument("--stall-rank", type=int, help="A drill: this rank stops half-way, and the others time out.")
options = parser.parse_args()

on_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
if on_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if on_gpu else "gloo", timeout=timedelta(seconds=options.timeout))
rank, ranks = dist.get_rank(), dist.get_world_size()

layers = (layer for _ in range(4) for layer in (nn.Linear(options.width, options.width), nn.GELU()))
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

for step in range(1, options.steps + 1):
    if step == options.steps // 2 and rank == options.crash_rank:
        raise RuntimeError(f"a drill, asked for with --crash-rank {rank}")
    if step == options.steps // 2 and rank == options.stall_rank:
        time.sleep(3 * options.timeout)
    started = time.perf_counter()
    batch = torch.randn(options.batch_size, options.width, device=device)
    with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
        loss = nn.functional.mse_loss(model(batch), batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    value = loss.item()  # waits for the GPU, so that the time is the step's
    took_s = time.perf_counter() - started
    if rank == 0:
        pace = f"step_time {took_s:.4f}s | {options.batch_size * ranks / took_s:.0f} samples/s"
        print(f"{time.strftime('%F %T')} step {step}/{options.steps} | loss {value:.4f} | {pace}")

dist.destroy_process_group()
