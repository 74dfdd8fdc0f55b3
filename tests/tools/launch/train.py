"""A small profiled job whose samples are slow to load. All its work is timed waits, so it needs no free core."""

import argparse
import time

import torch
import torch.distributed as dist
from torch.profiler import ProfilerActivity, profile, schedule, tensorboard_trace_handler
from torch.utils.data import DataLoader, Dataset

STEPS = 9
parser = argparse.ArgumentParser()
parser.add_argument("--loader-workers", type=int, default=0)
parser.add_argument("--batch-size", type=int, default=1)
parser.add_argument("--traces", default="traces")
options = parser.parse_args()


class Work(torch.autograd.Function):
    @staticmethod
    def forward(_, values):
        time.sleep(0.12)
        return values.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient


class Samples(Dataset):
    def __len__(self):
        return 2 * STEPS * options.batch_size

    def __getitem__(self, _):
        time.sleep(0.2)
        return torch.ones(16)


dist.init_process_group("gloo")
print(f"rank {dist.get_rank()} of {dist.get_world_size()}")
if options.batch_size > 8 and dist.get_rank() == 1:
    raise ValueError(f"shard 17 holds fewer than {options.batch_size} samples")
dist.barrier()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 16))
loader = DataLoader(Samples(), options.batch_size, num_workers=options.loader_workers)
with profile(
    activities=[ProfilerActivity.CPU],
    schedule=schedule(wait=1, warmup=1, active=STEPS - 2, repeat=1),
    on_trace_ready=tensorboard_trace_handler(options.traces, use_gzip=True),
) as profiler:
    for step, batch in zip(range(1, STEPS + 1), loader, strict=False):
        loss = Work.apply(model(batch)).square().mean()
        loss.backward()
        if dist.get_rank() == 0:
            print(f"step {step}/{STEPS} loss {loss.item():.4f}")
        profiler.step()
dist.destroy_process_group()
