"""A pod's status, from its API object."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rankscope_catalog.kubernetes import GPU_RESOURCES
from rankscope_ingest.readers.kubernetes.reasons import Meaning, meaning
from rankscope_ingest.readers.kubernetes.tree import Node
from rankscope_schemas.facts.base import Origin, Stamp
from rankscope_schemas.facts.kubernetes import PodStatus
from rankscope_schemas.facts.signs import Sign

State = Literal["waiting", "running", "succeeded", "failed"]

# The kubelet makes up exit code 137 for a container that it cannot find, and runtimes 128 for one that never started.
_NO_REAL_EXIT = ("ContainerStatusUnknown", "StartError", "ContainerCannotRun")


@dataclass(frozen=True, slots=True)
class _Remark:
    """A part of the status that has a `reason` and perhaps a `message`."""

    node: Node
    meaning: Meaning
    time: Stamp | None


def pod_status(pod: Node) -> PodStatus | None:
    """None for a pod that is cut off before its status says anything."""
    status = pod["status"]
    containers = status["containerStatuses"].items
    ran = any(map(_has_run, containers))
    # Init containers tell nothing once the others have run: they succeeded in the end, or are sidecars.
    telling = containers if ran else [*status["initContainerStatuses"], *containers]
    if status["phase"].text == "Succeeded":
        telling = []
    remarks = [_remark(node) for node in _remarks(status, telling) if node["reason"].text]
    best = min(remarks, key=_vagueness, default=None)
    said = best.node if best else Node()
    means = best.meaning if best else Meaning()
    # A container's last message is often just the tail of its log.
    explains = means.words or (means.sign and not said["exitCode"])
    quotable = [said["message"]] if explains else []
    quotable += [said["reason"], status["phase"], *(end["exitCode"] for end in _bad_ends(telling))]
    if not (quoted := next((node for node in quotable if node.text), None)):
        return None
    exit_code = _exit_code(telling)
    sign = means.sign
    if not ran and exit_code and sign in (None, Sign.WORKER_DIED):
        sign = Sign.CANNOT_START  # an init container fails
    return PodStatus(
        at=quoted.place((best and best.time) or _last_end(containers), means.words),
        origin=Origin(pod=pod["metadata"]["name"].text or None, host=pod["spec"]["nodeName"].text or None),
        namespace=pod["metadata"]["namespace"].text or None,
        state=_state(status, containers, ran, sign),
        reason=said["reason"].text or None,
        message=said["message"].text or None,
        sign=sign,
        exit_code=exit_code,
        restarts=sum(container["restartCount"].number or 0 for container in containers),
        gpus=_gpus(pod["spec"]["containers"]),
        gpu=means.gpu,
        owner=next((owner["name"].text for owner in pod["metadata"]["ownerReferences"]), None),
    )


def _remarks(status: Node, containers: list[Node]) -> Iterator[Node]:
    """From the outside in: what was done to the pod explains how its containers ended."""
    yield status
    conditions = {(each["type"].text, each["status"].text): each for each in status["conditions"]}
    yield conditions.get(("DisruptionTarget", "True"), Node())
    yield from _bad_ends(containers, "state")
    waits = (container["state"]["waiting"] for container in containers)
    yield from sorted(waits, key=lambda wait: wait["reason"].text == "PodInitializing")
    yield from _bad_ends(containers, "lastState")
    yield conditions.get(("PodScheduled", "False"), Node())


def _remark(node: Node) -> _Remark:
    time = (node["finishedAt"] or node["lastTransitionTime"]).time
    return _Remark(node, meaning(node["reason"].text, node["message"].text), time if _is_real(time) else None)


def _vagueness(remark: _Remark) -> int:
    return {None: 2, Sign.WORKER_DIED: 1}.get(remark.meaning.sign, 0)


def _ends(containers: list[Node], *states: str) -> Iterator[Node]:
    ends = (container[state]["terminated"] for state in states or ("state", "lastState") for container in containers)
    return filter(None, ends)


def _bad_ends(containers: list[Node], *states: str) -> Iterator[Node]:
    return (end for end in _ends(containers, *states) if end["exitCode"].number or end["reason"].text == "OOMKilled")


def _exit_code(containers: list[Node]) -> int | None:
    ends = [end for end in _bad_ends(containers) if end["reason"].text not in _NO_REAL_EXIT]
    last = max(ends, key=lambda end: end["finishedAt"].time.seconds if end["finishedAt"].time else 0, default=Node())
    return last["exitCode"].number or None


def _last_end(containers: list[Node]) -> Stamp | None:
    times = (end["finishedAt"].time for end in _ends(containers))
    return max((time for time in times if time and _is_real(time)), key=lambda time: time.seconds, default=None)


def _is_real(time: Stamp | None) -> bool:
    return bool(time and time.seconds > 0)  # a container that never ran "finished" in 1970


def _has_run(container: Node) -> bool:
    return "running" in container["state"].fields or any(
        end["reason"].text not in _NO_REAL_EXIT for end in _ends([container])
    )


def _state(status: Node, containers: list[Node], ran: bool, sign: Sign | None) -> State:
    phase = status["phase"].text
    if phase == "Succeeded":
        return "succeeded"
    if any(container["state"]["waiting"]["reason"].text == "CrashLoopBackOff" for container in containers):
        return "failed"
    refused = sign is Sign.CANNOT_START or meaning(status["reason"].text, "").sign is Sign.CANNOT_START
    # An evicted or lost pod may have no trace of its containers left.
    ended_from_outside = bool(status["reason"]) or any(
        end["reason"].text == "ContainerStatusUnknown" for end in _ends(containers)
    )
    if not ran and (refused or phase == "Pending" or (containers and not ended_from_outside)):
        return "waiting"
    return "failed" if phase in ("Failed", "Unknown") or any(_bad_ends(containers, "state")) else "running"


def _gpus(containers: Node) -> int | None:
    if not containers:
        return None
    return sum(
        amount.number or 0
        for container in containers
        for name, amount in (container["resources"]["limits"] or container["resources"]["requests"]).fields.items()
        if name.startswith(GPU_RESOURCES)
    )
