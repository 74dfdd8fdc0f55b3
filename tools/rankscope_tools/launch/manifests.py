"""A job as Kubernetes objects: an Indexed Job, and a headless Service by which its pods find the first."""

import re
from pathlib import Path
from typing import Any

import yaml

from rankscope_tools.launch.commands import spread
from rankscope_tools.launch.record import Job
from rankscope_tools.launch.variables import job_variables, rendezvous

Manifest = dict[str, Any]

LABEL = "rankscope.io/launch"
DUMP_MARK = "rankscope-dump"
_DUMPS = Path("/rankscope-dumps")
_PORT = 29500
# Kubernetes deletes the pods at its own deadline, and their logs with them. It is only for a launch that was killed.
_SPARE_S, _KEPT_S = 300, 3600

# A pod's files die with it, so the flight recorder's dumps leave through its log.
_SCRIPT = f"""\
"$@" &
trap 'kill -TERM $!' TERM
wait $!; code=$?
while kill -0 $! 2>/dev/null; do wait $!; code=$?; done
for dump in "${{TORCH_FR_DUMP_TEMP_FILE:-${{TORCH_NCCL_DEBUG_INFO_TEMP_FILE:-/nowhere/}}}}"[0-9]*; do
  [ -f "$dump" ] && echo && gzip -c "$dump" | base64 | while read -r part; do
    echo "{DUMP_MARK} ${{dump##*[!0-9]}} $part"
  done
done
exit $code
"""


def job_name(run_id: str) -> str:
    return f"rankscope-{run_id}"


def manifests(job: Job, run_id: str) -> list[Manifest]:
    """The Job comes first, since it is to own the Service."""
    name, labels = job_name(run_id), {LABEL: run_id}
    metadata = {"name": name, "labels": labels} | ({"namespace": job.namespace} if job.namespace else {})
    spec = {
        "completionMode": "Indexed",
        "completions": job.nodes,
        "parallelism": job.nodes,
        "backoffLimitPerIndex": 0,  # with backoffLimit, the first failure would delete the other pods
        "activeDeadlineSeconds": 2 * job.time_limit + _SPARE_S,  # it counts the wait for nodes too
        "ttlSecondsAfterFinished": _KEPT_S,
        "template": {"metadata": {"labels": labels}, "spec": _pod(job, name, labels)},
    }
    objects = [{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}]
    if job.nodes > 1:
        service = {"clusterIP": "None", "selector": labels, "publishNotReadyAddresses": True}
        objects.append({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service})
    return objects


def as_yaml(objects: list[Manifest]) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def text(dumper: Dumper, value: str) -> yaml.ScalarNode:
        # To Kubernetes, though not to PyYAML, 1e3 is a number and y is true.
        is_doubtful = re.fullmatch(r"[-+.]?\d.*|[yYnN]", value)
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, "|" if "\n" in value else is_doubtful and "'")

    Dumper.add_representer(str, text)
    return yaml.dump_all(objects, Dumper=Dumper, sort_keys=False, width=120)


def _pod(job: Job, name: str, labels: dict[str, str]) -> Manifest:
    volumes = {"shm": ("/dev/shm", {"medium": "Memory"}), "dumps": (str(_DUMPS), {})}  # NCCL needs more than 64 MiB
    container = {
        "name": "job",
        "image": job.image,
        "command": ["sh", "-c", _literal(_SCRIPT), "sh"],
        "args": [_literal(word) for word in spread(job).words],
        "env": _environment(job, name),
        "volumeMounts": [{"name": volume, "mountPath": path} for volume, (path, _) in volumes.items()],
    }
    gpus = {"resources": {"limits": {"nvidia.com/gpu": str(job.gpus_per_node)}}} if job.gpus_per_node else {}
    pod: Manifest = {
        "restartPolicy": "Never",
        "containers": [container | gpus],
        "volumes": [{"name": volume, "emptyDir": source} for volume, (_, source) in volumes.items()],
    }
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    affinity: Manifest = {}
    if job.nodes > 1:
        pod["subdomain"] = name
        apart = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
        affinity["podAntiAffinity"] = {required: [apart]}
    if job.exclude:  # a field takes one value, and all of a term's must hold
        others = [{"key": "metadata.name", "operator": "NotIn", "values": [host]} for host in job.exclude]
        affinity["nodeAffinity"] = {required: {"nodeSelectorTerms": [{"matchFields": others}]}}
    return pod | ({"affinity": affinity} if affinity else {})


def _environment(job: Job, name: str) -> list[Manifest]:
    variables = job_variables(job, _DUMPS) | rendezvous(job, f"{name}-0.{name}", str(_PORT))
    entries: list[Manifest] = [{"name": key, "value": _literal(value)} for key, value in variables.items()]
    if job.nodes > 1:
        index = {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
        entries.append({"name": "PET_NODE_RANK", "valueFrom": {"fieldRef": index}})
    return entries


def _literal(text: str) -> str:
    """The kubelet expands $(NAME), and makes $ of $$. Any other $ it leaves alone."""
    return re.sub(r"\$+\(|\${2,}", lambda found: found[0].replace("$", "$$"), text)
