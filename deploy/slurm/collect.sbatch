#!/bin/sh
# Runs a command once on every node of a job, and leaves one archive of all the nodes' evidence: see docs/slurm.md.
#
#   sbatch --nodes=2 --gpus-per-node=8 --exclusive collect.sbatch [OPTION...] [-- COMMAND...]
#
# The options are those of `rankscope collect`. Every node must see the folder of --out, and rankscope's own files.
#
#SBATCH --job-name=rankscope-collect
#SBATCH --ntasks-per-node=1
#SBATCH --open-mode=append
set -eu

# Slurm's signals go to this process, so rankscope takes its place. Of two --out, the later one counts.
exec rankscope collect --all-nodes --out "rankscope-$SLURM_JOB_ID.tgz" "$@"
