#!/bin/bash
# Tests each RDMA link between two nodes, started as a PyTorch job is. Arguments go to `rankscope rdma bandwidth pair`:
#   sbatch --nodelist=node07,node08 rdma-bandwidth-torchrun.sbatch --device mlx5_3
# Exit 0 good, 1 a slow or failed link, 2 error.
#SBATCH --job-name=rdma-bandwidth
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=00:15:00
set -euo pipefail

# Slurm's name for a node need not resolve; its NodeAddr does.
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
address=$(scontrol show node "$first" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
export MASTER_ADDR=${address:-$first} MASTER_PORT=${MASTER_PORT:-29500}

# torchrun turns any exit code into 1 and a traceback, so the verdict passes it by, in a file on the node.
on_each_node() {
  local verdict code
  verdict=$(mktemp) || return 2
  # shellcheck disable=SC2016
  torchrun --nnodes=2 --nproc-per-node=1 --node-rank="$SLURM_NODEID" \
    --master-addr="$MASTER_ADDR" --master-port="$MASTER_PORT" \
    --no-python bash -c 'rankscope rdma bandwidth pair "$@"; echo $? >"$0"' "$verdict" "$@"
  code=$(<"$verdict")
  rm -f "$verdict"
  return "${code:-2}"
}

# Unbound, so that each test can run beside its NIC. Each end finishes by itself, whatever the other's verdict.
exec srun --cpu-bind=none --kill-on-bad-exit=0 bash -c "$(declare -f on_each_node); on_each_node \"\$@\"" bash "$@"
