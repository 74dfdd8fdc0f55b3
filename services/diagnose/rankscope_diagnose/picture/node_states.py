"""Each node's state, and why. Only a finding degrades a node, so that no tile contradicts the verdict."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from rankscope_catalog.blamed import HOST_FAULTS, bad_hosts
from rankscope_catalog.throttling import HOT_C
from rankscope_diagnose.model.fabric import Use, fabric
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.links import congestion, link_use
from rankscope_diagnose.model.speed.load import host_load
from rankscope_diagnose.rules.speed.communication import FULL_SHARE
from rankscope_diagnose.rules.speed.feeding import BUSY_PERCENT, IOWAIT_PERCENT
from rankscope_diagnose.sources.telemetry import readings
from rankscope_report.words import listing, sentence
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Fact, Place
from rankscope_schemas.facts.load import Load
from rankscope_schemas.facts.node import Gauge
from rankscope_schemas.picture.topology import NodeState
from rankscope_schemas.report import Assessment, Confidence, Culprit, Finding, Role, Severity, Verdict

_DEGRADING = HOST_FAULTS | {Cause.P2P_BLOCKED}
_LOADING = {Cause.HOST_OUT_OF_MEMORY, Cause.NETWORK_SATURATION, Cause.STORAGE_IO, Cause.DISK_FULL}
# Each may lie in the node, or in the program, the fabric or a peer.
_SUSPECTING = {
    Cause.STRAGGLER,
    Cause.WORKER_FAILURE,
    Cause.RDMA_TRANSPORT_ERROR,
    Cause.RDMA_MISCONFIGURED,
    Cause.RDMA_NOT_USED,
    Cause.NETWORK_UNREACHABLE,
    Cause.STORAGE_ERROR,
}


class Standing(NamedTuple):
    state: NodeState
    why: str


def faults(
    assessment: Assessment, roles: Collection[Role] = (Role.CAUSE, Role.CONTRIBUTING)
) -> list[Verdict | Finding]:
    """What is wrong with hardware, the verdict first. What a rule dismissed is left out."""
    standing = (found for found in assessment.findings if found.severity is not Severity.INFO and found.role in roles)
    claims: list[Verdict | Finding] = [assessment.verdict, *standing]
    return [claim for claim in claims if claim.cause in _DEGRADING]


def host_of(job: Job, culprit: Culprit) -> str | None:
    return culprit.host or job.roster.only_host or culprit.pod


def node_states(job: Job, assessment: Assessment) -> dict[str | None, Standing]:
    """By host. None stands for the evidence that names no host."""
    states: dict[str | None, Standing] = {}
    for host, standing in (*_by_findings(job, assessment), *_by_load(job)):
        states.setdefault(host, standing)
    is_unplaced = assessment.verdict.cause in _DEGRADING and None in states and states[None].state == "degraded"
    named = {host_of(job, culprit) for culprit in assessment.verdict.culprits} - {None}
    ports = fabric(job)
    down = {port.host for port in ports.ports if port.get("state") == "down" and ports.use(port) is not Use.SPARE}
    dismissed = (found for found in assessment.findings if found.role is Role.UNRELATED)
    with_other_faults = {host for found in dismissed for host in _cited_hosts(job, found)}
    for host, sources in _sources(job, assessment).items():
        if is_unplaced:
            standing = Standing("no_data", "The evidence does not show whether the fault is on this node.")
        else:
            why = f"No fault{' of this run' * (host in with_other_faults)} shows in its {listing(sources)}."
            why += " A port is down, but nothing shows that the job needed it." * (host in down)
            why += " The verdict points here, but not at the hardware." * (host in named)
            standing = Standing("healthy", why)
        states.setdefault(host, standing)
    unseen = Standing("no_data", "No GPU readings, port states or kernel log of this node.")
    return states | {host: unseen for host in job.roster.hosts if host not in states}


def _by_findings(job: Job, assessment: Assessment) -> Iterator[tuple[str | None, Standing]]:
    verdict = assessment.verdict

    def hosts(claim: Verdict | Finding) -> list[str | None]:
        return [host_of(job, culprit) for culprit in claim.culprits]

    def placed(fault: Verdict | Finding) -> list[str | None]:
        """A second source for the verdict's fault may name no host."""
        its = hosts(fault) or _cited_hosts(job, fault)
        if fault is verdict:
            return its
        return [host for host in its if (host or fault.cause is not verdict.cause) and not job.is_elsewhere(host)]

    for fault in faults(assessment):
        yield from ((host, Standing("degraded", _in_brief(assessment, fault))) for host in placed(fault))
    if verdict.cause in _LOADING | _SUSPECTING:
        state: NodeState = "high_load" if verdict.cause in _LOADING else "suspected"
        standing = Standing("degraded" if bad_hosts(assessment) else state, _in_brief(assessment, verdict))
        yield from ((host, standing) for host in hosts(verdict) if host)
    for fault in faults(assessment, [Role.UNRELATED]):
        yield from ((host, Standing("suspected", f"{fault.summary} That is not the cause.")) for host in placed(fault))


def _cited_hosts(job: Job, claim: Verdict | Finding) -> list[str | None]:
    """A fault that too many share to list has no culprits, and only its first line says where it was seen."""
    return [job.node_of(Fact(at=Place(line.file, line.line, line.text))) for line in claim.evidence[:1]]


def _in_brief(assessment: Assessment, claim: Verdict | Finding) -> str:
    """The verdict's summary goes on to tell what followed elsewhere."""
    causes = (found for found in assessment.findings if found.role is Role.CAUSE and claim is assessment.verdict)
    summary = next((found.summary for found in causes if claim.summary.startswith(found.summary)), claim.summary)
    return summary + " Confidence is low." * (claim.confidence is Confidence.LOW)


def _by_load(job: Job) -> Iterator[tuple[str | None, Standing]]:
    """A busy GPU is what a job is for, so its utilisation does not count."""
    load, signs = host_load(job), defaultdict[str | None, dict[str, str]](dict)
    for use in link_use(job):
        if use.value >= FULL_SHARE:
            signs[use.host].setdefault("link", f"{use.device or 'a link'} runs at {use.value:.0%} of its rate")
    for jam in congestion(job):
        signs[jam.rise.host].setdefault("jam", f"{jam.what} show congestion")
    for measure, limit, wording in (
        (Load.CPU_BUSY_PERCENT, BUSY_PERCENT, "the CPUs are {value:.0f}% busy"),
        (Load.IOWAIT_PERCENT, IOWAIT_PERCENT, "the CPUs wait for I/O {value:.0f}% of the time"),
        (Load.DISK_BUSY_PERCENT, BUSY_PERCENT, "disk {device} is {value:.0f}% busy"),
    ):
        for level in sorted(load.levels(measure), key=lambda level: -level.value):
            if level.value >= limit:
                signs[level.host].setdefault(measure, wording.format(value=level.value, device=level.device))
    for its in readings(job):
        if (heat := its.gauges.get(Gauge.TEMPERATURE_C)) and heat.high >= HOT_C:
            signs[its.gpu.host].setdefault("heat", f"a GPU reached {heat.high:.0f} °C")
    for host, found in signs.items():
        yield host, Standing("high_load", sentence(listing(list(found.values()), most=6)))


def _sources(job: Job, assessment: Assessment) -> dict[str | None, list[str]]:
    """What was read of each node, in which a fault would have shown."""
    logs = (Fact(at=Place(read.file, None, "")) for read in assessment.inputs if "kernel-log" in read.formats)
    kinds: dict[str, Collection[str | None]] = {
        "GPU readings": {its.gpu.host for its in readings(job)},
        "port states": {port.host for port in fabric(job).ports if port.get("state")},
        "kernel log": {host for log in logs if (host := job.node_of(log)) and not job.is_elsewhere(host)},
    }
    sources: dict[str | None, list[str]] = defaultdict(list)
    for kind, hosts in kinds.items():
        for host in hosts:
            sources[host].append(kind)
    return sources
