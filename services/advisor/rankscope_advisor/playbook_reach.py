"""Carries a command to where it must run: a host over ssh, a Kubernetes node or a pod."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rankscope_advisor.playbook_situation import Situation, device_values
from rankscope_advisor.playbook_templates import as_command, can_fill
from rankscope_catalog.names import host_names, machine_of, names
from rankscope_schemas.report import Culprit

# Every culprit is visited. With none, the hosts are alike as far as anyone knows, and nobody reads more than these.
_MOST_BYSTANDERS = 8
_BLAMED = ("bad_hosts", "repeat_hosts")  # each is also the value that lists them
_SUDO = re.compile(r"\bsudo ")
_DEBUG_POD = "Each node is left with a privileged node-debugger pod: delete it."
_OPERATOR = "With the GPU Operator's driver, chroot to /host/run/nvidia/driver for nvidia-smi."


@dataclass(frozen=True)
class Reached:
    command: str
    title_note: str = ""
    guardrail_note: str = ""


def reach(on: str, templates: Sequence[str], run: Situation) -> Reached | None:
    """None if the run has no values for any of the templates."""
    if on == "here":
        command = _filled(templates, run, run.diagnosis.verdict.culprits)
        return Reached(command) if command else None
    in_pods = run.scheduler == "kubernetes"
    if in_pods:
        templates = [_SUDO.sub("", template) for template in templates]
    places, note = _places(on, run)
    by_command = defaultdict(list)
    for place, culprits in places.items():
        if command := _filled(templates, run, culprits):
            by_command[command].append(place)
    if by_command:
        line = "; ".join(_visits(command, alike, run) for command, alike in by_command.items())
        notes = [_DEBUG_POD, *[_OPERATOR] * ("nvidia-smi" in line)] if "kubectl debug" in line else []
        return Reached(line, note, " ".join(notes))
    if places or on in _BLAMED or not (command := _filled(templates, run, run.diagnosis.verdict.culprits)):
        return None
    if run.scheduler == "slurm" and "job_id" in run.values:
        nodes = as_command('$(scontrol show hostnames "$(sacct -j {{job_id}} -XnP -o NodeList)")', run.values)
        visit = _visit("host", '"$name"', command, run)
        return Reached(f'for name in {nodes}; do echo "== $name"; {visit}; done')
    where = "in the job's container" if in_pods and on == "workers" else "on each host"
    return Reached(command, f" (run it {where})")


def _places(on: str, run: Situation) -> tuple[dict[tuple[str, str], list[Culprit]], str]:
    """Each place is a kind and a name, and comes with the culprits there."""
    diagnosis, in_pods = run.diagnosis, run.scheduler == "kubernetes"
    places = defaultdict(list)
    for culprit in diagnosis.verdict.culprits:
        host, pods = machine_of(diagnosis, culprit), names([culprit.pod]) if in_pods else []
        if on in _BLAMED and host not in list(run.values.get(on, [])):
            continue
        if pods and on == "workers":
            places["pod", pods[0]].append(culprit)
        elif host and not (in_pods and on == "workers"):
            places["host", host].append(culprit)
        elif pods:
            places["pod's node", pods[0]].append(culprit)
    if places or on in _BLAMED or (in_pods and on == "workers"):
        return places, ""
    hosts = host_names(diagnosis, diagnosis.job.hosts)
    note = f" ({_MOST_BYSTANDERS} of its {len(hosts):,} hosts)" if len(hosts) > _MOST_BYSTANDERS else ""
    return {("pod or node" if in_pods else "host", host): [] for host in hosts[:_MOST_BYSTANDERS]}, note


def _filled(templates: Sequence[str], run: Situation, culprits: Sequence[Culprit]) -> str | None:
    """The first template that can be filled, once for each device that it names."""
    each = [{**run.values, **device_values(culprit)} for culprit in culprits] or [dict(run.values)]
    for template in templates:
        if commands := dict.fromkeys(as_command(template, values) for values in each if can_fill(template, values)):
            return "; ".join(commands)
    return None


def _visits(command: str, places: Sequence[tuple[str, str]], run: Situation) -> str:
    by_kind = defaultdict(list)
    for kind, name in places:
        by_kind[kind].append(name)
    lines = []
    for kind, alike in by_kind.items():
        if len(alike) == 1:
            lines.append(_visit(kind, shlex.quote(alike[0]), command, run))
        else:
            visit = _visit(kind, '"$name"', command, run)
            lines.append(f'for name in {shlex.join(alike)}; do echo "== $name"; {visit}; done')
    return "; ".join(lines)


def _visit(kind: str, name: str, command: str, run: Situation) -> str:
    """`name` is a word of the shell's already."""
    script = _one_word(command)
    if run.scheduler != "kubernetes":
        return f"ssh {'-t ' * bool(_SUDO.search(command))}{name} {script}"  # sudo may ask for a password
    kubectl = as_command("kubectl {{in_namespace}}", run.values)
    if kind == "pod":
        return f"{kubectl} exec {name} -- sh -c {script}"
    find = f"{kubectl} get pod {name} -o jsonpath={{.spec.nodeName}}"
    node = {"host": name, "pod's node": f'"$({find})"', "pod or node": f'"$({find} 2>/dev/null || echo {name})"'}[kind]
    return f"kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- chroot /host sh -c {script}"


def _one_word(command: str) -> str:
    """Double quotes read better around single ones, where nothing in them is special."""
    if "'" in command and not re.search(r'["$`\\!]', command):
        return f'"{command}"'
    return shlex.quote(command)
