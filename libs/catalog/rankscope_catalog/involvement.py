"""Which nodes a run took part on, which of them it blames, and when. Node history and the advisor go by this."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from rankscope_catalog.aliases import same_nodes
from rankscope_catalog.blamed import HOST_FAULTS, bad_hosts
from rankscope_catalog.names import host_names, is_host_name, machine_of, names
from rankscope_catalog.recurrence import pci_slot
from rankscope_schemas.causes import Cause
from rankscope_schemas.diagnosis import Diagnosis
from rankscope_schemas.moments import instant
from rankscope_schemas.node_history import Blame
from rankscope_schemas.report import Assessment, Correction, Culprit, Device, Model

# The evidence seldom shows that a slow or dead worker's host is at fault. An operator who names the host knows it.
_OPERATORS_FAULTS = HOST_FAULTS | {Cause.WORKER_FAILURE, Cause.STRAGGLER, None}
_YEARS = range(2000, 3000)  # any other is from a clock that was never set, or a garbled line


@dataclass(frozen=True)
class RunOnNodes:
    """Each node is here under one of its names only."""

    at: datetime
    nodes: list[str]
    blames: list[Blame]


class Involvement(Model):
    """As much of a diagnosis as node history needs. It is kept in ledgers."""

    hosts: list[str]
    blamed: dict[str, list[Device]]
    cause: Cause
    summary: str
    job_id: str | None
    fingerprint: str | None
    time: str | None
    utc_offset_s: int | None
    simulated: bool

    def on_nodes(self, run_id: str, submitted_at: datetime, correction: Correction | None) -> RunOnNodes | None:
        """None for a simulated run or a drill."""
        if self.simulated:
            return None
        # UTC where the logs name no zone, and not this process's, so that all replicas agree.
        logged = instant(self.time, self.utc_offset_s or 0, submitted_at) if self.time else None
        at = logged if logged and logged.year in _YEARS else submitted_at
        told = self.model_dump(include={"cause", "summary", "job_id", "fingerprint"})
        told |= {"run_id": run_id, "at": at, "dated": at is logged}
        blamed = self.blamed
        if correction:
            told |= {"cause": correction.cause, "summary": correction.reason, "by_operator": True}
            blamed = blamed_by(correction)
        nodes = same_nodes([*self.hosts, *blamed])
        blames = [
            Blame(node=aliases[0], devices=[device for name in aliases for device in blamed.get(name, ())], **told)
            for aliases in nodes
            if not blamed.keys().isdisjoint(aliases)
        ]
        # A log from the future must not make all of a node's failures old.
        return RunOnNodes(min(at, submitted_at), [aliases[0] for aliases in nodes], blames)


def involvement_of(diagnosis: Diagnosis) -> Involvement:
    job, verdict, bad = diagnosis.job, diagnosis.verdict, set(bad_hosts(diagnosis))
    pods = {one.pod for one in diagnosis.rank_map} | {one.pod for one in verdict.culprits}
    machines = ((machine_of(diagnosis, culprit), culprit) for culprit in verdict.culprits)
    line = verdict.evidence[0].text if verdict.evidence else None
    return Involvement(
        hosts=host_names(diagnosis, (host for host in job.hosts if host not in pods)),
        blamed=_by_host((host, culprit) for host, culprit in machines if host and host in bad),
        cause=verdict.cause,
        summary=verdict.summary,
        job_id=job.job_id,
        fingerprint=line and hashlib.sha256(line.encode(errors="replace")).hexdigest()[:16],
        time=_time_of_failure(diagnosis),
        utc_offset_s=job.utc_offset_s,
        simulated=job.simulated,
    )


def blamed_by(correction: Correction) -> dict[str, list[Device]]:
    named = correction.culprits if correction.cause in _OPERATORS_FAULTS else []
    return _by_host((one.host, one) for one in named if one.host and is_host_name(one.host))


def _time_of_failure(diagnosis: Assessment) -> str | None:
    """The cause's own time, where there is one: it is the same however much of the logs was sent."""
    job = diagnosis.job
    causes = (moment.time for moment in job.timeline if diagnosis.verdict.summary.startswith(moment.what))
    return next(causes, job.ended_at or job.started_at)


def _by_host(culprits: Iterable[tuple[str, Culprit]]) -> dict[str, list[Device]]:
    devices: dict[str, list[Device]] = defaultdict(list)
    for host, culprit in culprits:
        known, device = devices[host], _device_of(culprit)
        if device != Device() and device not in known:
            known.append(device)
    return dict(devices)


def _device_of(culprit: Culprit) -> Device:
    nic = next((name.partition(":")[0] for name in names([culprit.nic])), None)  # mlx5_0:1 is a port of mlx5_0
    return Device(gpu=culprit.gpu, pci=pci_slot(culprit.pci), nic=nic)
