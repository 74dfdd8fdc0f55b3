#!/bin/bash
# Slurm's EpilogSlurmctld: submits each failed job's output to a rankscope server. See docs/slurm.md.
# Its settings are in epilog.conf, beside it.

# Slurm frees a job's nodes only when this script ends, and then kills its process group.
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
if [[ ${1-} != --detached ]]; then
  setsid --wait bash -c 'bash "$0" --detached &' "$(realpath -- "$0")" </dev/null &>/dev/null
  exit 0
fi

set -u
umask 077
cd / || exit
job=${SLURM_JOB_ID:?} uid=${SLURM_JOB_UID:?} gid=${SLURM_JOB_GID:?} restarts=${SLURM_JOB_RESTART_COUNT:-0}
[[ $job$uid$gid$restarts =~ ^[0-9]+$ ]] || exit

RANKSCOPE=rankscope
STATES='FAILED TIMEOUT DEADLINE NODE_FAIL BOOT_FAIL OUT_OF_MEMORY REQUEUED'
MOST_BYTES=$((256 << 20))
LOG_FILE=
settings=${0%/*}/epilog.conf

say() {
  if [[ $LOG_FILE ]]; then echo "job $job: $*" >>"$LOG_FILE"; else logger -t rankscope-epilog -- "job $job: $*"; fi
}
stop() { say "$*"; exit; }

set -a
source "$settings" || stop "cannot read $settings"
set +a

# A job's output can be any path, or a link to one. So only its owner opens it, with none of this script's variables.
as_owner() {
  local become=(sudo -n -u "#$uid" --)
  ((EUID != 0)) || become=(setpriv --reuid="$uid" --regid="$gid" --init-groups --)
  ((EUID != uid)) || become=()
  env -i PATH="$PATH" "${become[@]}" /usr/bin/timeout -s KILL 60 "$@"
}

copy_output() {
  local path=$1 copy=$2
  [[ $path == /* && $path != /dev/null ]] || return
  as_owner /usr/bin/tail -c "$MOST_BYTES" -- "$path" | head -c "$MOST_BYTES" >"$copy"
  if ((PIPESTATUS[0])); then
    say "cannot read ${path@Q} as user $uid"
    rm -f -- "$copy"
  fi
}

# No variable gives the state, which is COMPLETING until this script's first half and the nodes' epilogues have ended.
for ((tries = 0; tries < 120; tries++)); do
  sleep $((tries < 5 ? 1 : 5))
  # Ended by `|`, and not cut to a width. The first task of an array has the id of them all.
  IFS='|' read -r _ state restarted started ended submitted _ < <(
    SLURM_TIME_FORMAT=standard timeout 30 squeue --noheader --all --states=all --jobs="$job" \
      --Format='JobID:|,State:|,RestartCnt:|,StartTime:|,EndTime:|,SubmitTime:|' | grep "^$job|"
  )
  [[ $state && $state != COMPLETING ]] && break
done
[[ $state && $state != COMPLETING ]] || stop "Slurm does not say how it ended"
if [[ $restarted != "$restarts" || $state == PENDING || $state == REQUEUE* || $state == SPECIAL_EXIT ]]; then
  state=REQUEUED started=Unknown ended=Unknown # Slurm's times are already those of the next attempt
fi
[[ " $STATES " == *" $state "* ]] || exit

folder=$(mktemp -d) || stop "cannot make a temporary folder"
trap 'rm -rf -- "$folder"' EXIT
name=$(printf %s "${SLURM_JOB_NAME-}" | LC_ALL=C tr -c ' -{}~' '?' | cut -c -200)
nodes=${SLURM_JOB_NODELIST-}
printf '%s\n' 'JobID|State|ExitCode|Start|End|NodeList' \
  "$job|$state|${SLURM_JOB_EXIT_CODE2-}|$started|$ended|$nodes" >"$folder/sacct.txt"

# SLURM_JOB_STDOUT is unset for the default name, and has its %j unexpanded.
record=$(timeout 30 scontrol show job "$job" | awk -v id="JobId=$job" '/^JobId=/ { own = $1 == id } own')
stdout=$(sed -n 's/^   StdOut=//p' <<<"$record" | tail -n 1)
stderr=$(sed -n 's/^   StdErr=//p' <<<"$record" | tail -n 1)
copy_output "$stdout" "$folder/slurm-$job.out"
[[ $stderr == "$stdout" ]] || copy_output "$stderr" "$folder/slurm-$job.err"

# Slurm uses an id again, but not with the same time.
key=slurm/${SLURM_CLUSTER_NAME-}/$job/$restarts/$submitted
for pause_s in 0 10 30 60 120 300; do
  sleep "$pause_s"
  # One upload at a time, or a failed array would start a thousand beside slurmctld.
  answer=$(flock --wait 3600 "$settings" timeout 600 "$RANKSCOPE" submit "$folder" --key="$key" --name="$name" \
    --label="job_id=$job" --label="state=$state" --label="nodes=${nodes:0:10000}" --label="user=${SLURM_JOB_USER-}" 2>&1) &&
    stop "$state, submitted as run $answer"
  [[ $answer != *"(HTTP 4"* ]] || break
done
say "not submitted: $answer"
