"""A gloo job that steps until the rank given fails at step 5, or for ever."""

import sys
import time
from itertools import count

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
for step in count(1):
    if step == 5 and str(dist.get_rank()) in sys.argv[1:]:
        raise ValueError("shard 17 has no labels")
    dist.all_reduce(torch.ones(4))
    print(f"step {step} loss {3 / step:.3f}", flush=True)
    time.sleep(0.1)
