#!/bin/sh
# Probes the DaemonSet's nodes from a Job, in kubectl's current cluster. Arguments go to `rankscope probe run`.
# Exits as that does: 0 if all is well, 1 on a finding, 2 on an error.
set -eu
die() { echo "$*" >&2; exit 2; }
kube() { kubectl --namespace rankscope "$@" || exit 2; }

servers=app.kubernetes.io/name=rankscope-probe-server
image=$(kube get daemonset probe --output 'jsonpath={.spec.template.spec.containers[0].image}')
container=/spec/template/spec/containers/0
changes="{\"op\": \"replace\", \"path\": \"$container/image\", \"value\": \"$image\"}"
for argument; do
  case $argument in *[!A-Za-z0-9._=-]*) die "An argument may hold only letters, digits and . _ = -" ;; esac
  changes="$changes, {\"op\": \"add\", \"path\": \"$container/args/-\", \"value\": \"$argument\"}"
done

pods=$(kube get pods --selector $servers --field-selector status.phase=Running \
  --output 'jsonpath={range .items[*]}{.spec.nodeName} {.status.podIP}{"\n"}{end}')
nodes=$(echo "$pods" | awk 'NF == 2 { printf "- {name: \"%s\", address: \"%s:7373\"}\n", $1, $2 ~ /:/ ? "[" $2 "]" : $2 }')
[ -n "$nodes" ] || die "No probe server is running. See: kubectl --namespace rankscope describe daemonset probe"
# Applied by the server, since a large fleet's file does not fit the annotation that kubectl would write.
printf 'nodes:\n%s\n' "$nodes" |
  kube create configmap probe-nodes --from-file nodes.yaml=/dev/stdin --dry-run=client --output json |
  kube apply --server-side --filename - >/dev/null

manifest=$(kube patch --local --filename "$(dirname "$0")/job.yaml" --type json --patch "[$changes]" --output json)
job=$(printf '%s\n' "$manifest" | kube create --filename - --output 'jsonpath={.metadata.name}')
echo "Waiting for the Job $job. It needs a node that has no probe server." >&2
while :; do
  state=$(kube get job "$job" --output 'jsonpath={.status.conditions[?(@.status=="True")].type}')
  case $state in *Complete* | *Failed*) break ;; esac
  sleep 1
done

code=$(kube get pods --selector "batch.kubernetes.io/job-name=$job" \
  --output 'jsonpath={.items[*].status.containerStatuses[0].state.terminated.exitCode}')
[ -n "$code" ] || die "The probe did not finish. See: kubectl --namespace rankscope describe job $job"
kube logs "job/$job"
exit "$code"
