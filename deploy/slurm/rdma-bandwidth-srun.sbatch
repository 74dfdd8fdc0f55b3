#!/bin/bash
# Tests each RDMA link between two nodes. Arguments go to `rankscope rdma bandwidth pair`:
#   sbatch --nodelist=node07,node08 rdma-bandwidth-srun.sbatch --device mlx5_3
# Exit 0 good, 1 a slow or failed link, 2 error.
#SBATCH --job-name=rdma-bandwidth
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=00:15:00
set -euo pipefail
unset RANK WORLD_SIZE # left in the submitting shell, they would pass for torchrun's

# Slurm's name for a node need not resolve; its NodeAddr does.
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
address=$(scontrol show node "$first" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')

# Unbound, so that each test can run beside its NIC. Each end finishes by itself, whatever the other's verdict.
exec srun --cpu-bind=none --kill-on-bad-exit=0 rankscope rdma bandwidth pair --server "${address:-$first}" "$@"
