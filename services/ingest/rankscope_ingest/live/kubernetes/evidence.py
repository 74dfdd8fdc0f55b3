"""A failed job's evidence, as the files that someone with kubectl would have brought."""

import asyncio
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO

from rankscope_eventlog.pack import PackWriter
from rankscope_ingest.live.kubernetes.attempts import last_attempt
from rankscope_ingest.live.kubernetes.jobs import SeenJob
from rankscope_ingest.live.kubernetes.keeper import LogKeeper
from rankscope_ingest.live.kubernetes.logs import NoLog
from rankscope_ingest.live.kubernetes.memory import KEPT_S, Memory
from rankscope_ingest.live.kubernetes.objects import Object
from rankscope_ingest.live.kubernetes.pods import ContainerRun, SeenPod
from rankscope_ingest.readers.kubernetes.reasons import meaning
from rankscope_schemas.facts.signs import Sign

_MOST_LOGS = 512
_ALL_LOGS_BYTES, _ONE_LOG_BYTES = 64 << 20, 4 << 20
_ALL_LOGS_S = 120
_NODE_EVENTS_AFTER_S = 60  # a node is called not ready 50 s after its last word
_MOST_NAMED = 5


@dataclass
class Evidence:
    job: SeenJob
    pods: list[SeenPod]
    passed_over: list[SeenPod]
    events: list[Object]
    start_s: float
    logs: dict[str, bytes] = field(default_factory=dict)  # compressed
    missing: dict[str, str] = field(default_factory=dict)  # what, and why

    @property
    def nodes(self) -> list[str]:
        return sorted({pod.node for pod in self.pods if pod.node})

    def labels(self) -> dict[str, str]:
        """The job's, and what the run's reader should know is not there."""
        gaps = {
            "missing": [f"{what}: {why}" for what, why in self.missing.items()],
            "other-attempts": [f"{pod.name} on {pod.node}" for pod in self.passed_over if pod.node],
        }
        return self.job.run_labels() | {label: _some(items) for label, items in gaps.items() if items}


def recall(memory: Memory, job: SeenJob, failed_at_s: float) -> Evidence:
    """All but the logs."""
    pods, passed_over = last_attempt(memory.pods_of(job), failed_at_s)
    start_s = min((pod.created_at_s for pod in pods), default=failed_at_s)
    evidence = Evidence(job, pods, passed_over, [], min(start_s, failed_at_s))
    on_nodes = memory.events_on(evidence.nodes, max(start_s, failed_at_s - KEPT_S), failed_at_s + _NODE_EVENTS_AFTER_S)
    # Of a JobSet's Jobs, only the trouble: that one of them completed would read as the end of the whole.
    owners = sorted({pod.owner["uid"] for pod in pods} - {job.uid})
    evidence.events = [
        *memory.events_about([job.uid, *(pod.uid for pod in pods)]),
        *(event for event in memory.events_about(owners) if event.get("type") == "Warning"),
        *_not_of_neighbours(on_nodes, pods),
    ]
    if not pods:
        evidence.missing["pods"] = "none was seen"
    return evidence


async def add_logs(evidence: Evidence, keeper: LogKeeper) -> None:
    """Those of the pods that failed first come first."""
    wanted = [(pod, run) for pod in evidence.pods for run in pod.runs()]
    if len(wanted) > _MOST_LOGS:
        evidence.missing[f"{len(wanted) - _MOST_LOGS} logs"] = f"a run takes {_MOST_LOGS}"
        del wanted[_MOST_LOGS:]
    most_bytes = min(_ONE_LOG_BYTES, _ALL_LOGS_BYTES // max(len(wanted), 1))
    deadline = asyncio.get_running_loop().time() + _ALL_LOGS_S

    async def log_or_why_not(pod: SeenPod, run: ContainerRun) -> bytes | str:
        try:
            async with asyncio.timeout_at(deadline):
                return await keeper.log(evidence.job.uid, pod, run, most_bytes)
        except NoLog as error:
            return str(error)
        except TimeoutError:
            return keeper.saved(pod, run) or f"the job's logs took more than {_ALL_LOGS_S} s"

    outcomes = await asyncio.gather(*(log_or_why_not(pod, run) for pod, run in wanted))
    for (pod, run), outcome in zip(wanted, outcomes, strict=True):
        if isinstance(outcome, bytes):
            evidence.logs[_log_name(pod, run)] = outcome
        else:
            evidence.missing[_log_name(pod, run)] = outcome


def write_pack(evidence: Evidence, gpu_files: Mapping[str, bytes], file: IO[bytes]) -> None:
    lists = {
        "job.json": [evidence.job.as_object()],
        "pods.json": [pod.as_object() for pod in evidence.pods],
        "events.json": evidence.events,
    }
    pack = PackWriter(file)
    for name, content in ({name: _as_list(items) for name, items in lists.items() if items} | dict(gpu_files)).items():
        pack.begin(name)
        pack.write(content)
    for name, compressed in evidence.logs.items():
        pack.begin(name)
        pack.write(zlib.decompress(compressed))
    pack.close()


def _not_of_neighbours(node_events: Iterable[Object], pods: Sequence[SeenPod]) -> Iterator[Object]:
    """A node's report of an OOM kill names no pod, and a node has many."""
    with_a_kill = {pod.node for pod in pods if pod.was_killed}
    for event in node_events:
        is_a_kill = meaning(event.get("reason", ""), event.get("message", "")).sign is Sign.OOM_KILL
        if not is_a_kill or event["involvedObject"]["name"] in with_a_kill:
            yield event


def _log_name(pod: SeenPod, run: ContainerRun) -> str:
    """Named like a rotated log, the run before is read as what came before in the same one.

    `logs/` keeps the pod's name out of the part of a path that may give a rank: `lora-rank-8-x7k2p` gives none.
    """
    is_latest = all(other.number <= run.number for other in pod.runs() if other.container == run.container)
    return f"{pod.name}/logs/{run.container}.log{'' if is_latest else '.1'}"


def _as_list(items: Iterable[Object]) -> bytes:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2).encode() + b"\n"


def _some(items: Sequence[str]) -> str:
    more = [f"and {len(items) - _MOST_NAMED} more"] if len(items) > _MOST_NAMED else []
    return "; ".join([*items[:_MOST_NAMED], *more])
