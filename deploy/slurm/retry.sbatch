#!/bin/bash
# Submits a job. If it fails, diagnoses it and submits it again without the bad host: see docs/reference/playbooks.md.
#
#   bash retry.sbatch [SBATCH-OPTION...] SCRIPT [ARGUMENT...]
#
# RANKSCOPE_RETRIES (3) bounds the attempts after the first. Each diagnosis is a small job of its own, which starts only
# after a failure: it holds no node meanwhile, and outlives the loss of any of the attempt's nodes.
#
#SBATCH --job-name=rankscope-retry
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --time=30
#SBATCH --no-requeue
set -euo pipefail

say() { echo "rankscope-retry: $*"; }
stop() { say "$*"; exit 1; }
field() { scontrol show job "$1" | sed -n "s/^ *\(.* \)\?$2=\([^ ]*\).*/\2/p" | grep -vxF '(null)' || true; }

# Slurm reads these as options, so this job's own size would pass to the next.
for name in $(compgen -e SLURM_); do [[ $name == SLURM_CONF* ]] || unset "$name"; done

retries=${RANKSCOPE_RETRIES:-3}
[[ $retries =~ ^(0|[1-9][0-9]*)$ ]] || stop "RANKSCOPE_RETRIES must be a whole number, not '$retries'"
[[ $# -gt 0 ]] || stop "usage: bash retry.sbatch [SBATCH-OPTION...] SCRIPT [ARGUMENT...]"
for program in rankscope python3; do command -v $program >/dev/null || stop "$program is not on the PATH"; done

if [[ $1 == --after ]]; then
  folder=$2 attempt=$3 failed=$4 excluded=$5
  shift 5
  evidence=$folder/attempt-$attempt
  state=$(field "$failed" JobState)
  [[ $state ]] || state=$(sacct -j "$failed" -XnP -o State || true)
  [[ $state != CANCELLED* ]] || stop "job $failed was cancelled, so it is not submitted again"
  scontrol show job "$failed" >"$evidence/scontrol.txt" || true

  paths=("$evidence")
  while read -r log; do [[ ! -f $log ]] || paths+=("$log"); done <"$evidence.logs"
  # Its exit code is the verdict's, and only an error leaves no report.
  rankscope diagnose --format json "${paths[@]}" >"$evidence.json" || true
  [[ -s $evidence.json ]] || stop "job $failed could not be diagnosed"
  IFS='|' read -r action hosts reason < <(python3 -c '
import json, sys
retry = json.load(sys.stdin)["retry"]
print(retry["action"], ",".join(retry["exclude_hosts"]), retry["reason"], sep="|")' <"$evidence.json")
  say "job $failed failed: $action. $reason"
  [[ $action == retry || $action == exclude_and_retry ]] || stop "not submitted again; the report is $evidence.json"
  ((attempt <= retries)) || stop "giving up after $attempt attempts"
  excluded=$excluded${excluded:+${hosts:+,}}$hosts
else
  folder=$(mktemp -d "$PWD/rankscope-retry-XXXXXX") attempt=0 excluded=
  say "the reports will be in $folder"
fi

attempt=$((attempt + 1))
evidence=$folder/attempt-$attempt
mkdir "$evidence"
# Held until it has its exclusions: an --exclude among the caller's options would replace one given here.
job=$(RANKSCOPE_EVIDENCE=$evidence sbatch --parsable --hold --no-requeue "$@")
job=${job%%;*}
trap 'scancel "$job"' EXIT
if [[ $excluded ]]; then
  own=$(field "$job" ExcNodeList)
  scontrol update JobId="$job" ExcNodeList="${own:+$own,}$excluded" || stop "the job cannot run without $excluded"
fi
# Slurm may have forgotten the job by the time that it is diagnosed.
scontrol show job "$job" | sed -n 's/^ *Std\(Out\|Err\)=//p' | sort -u >"$evidence.logs"
account=$(field "$job" Account)
sbatch --quiet --dependency="afternotok:$job" --kill-on-invalid-dep=yes --output="$folder/retry.log" --open-mode=append \
  --partition="$(field "$job" Partition)" ${account:+--account="$account"} \
  "$0" --after "$folder" "$attempt" "$job" "$excluded" "$@"
scontrol release "$job"
trap - EXIT
say "attempt $attempt is job $job${excluded:+, without $excluded}"
