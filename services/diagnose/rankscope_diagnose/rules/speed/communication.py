"""Collectives that take too much of the step: for want of bandwidth, by placement, or by how they are issued."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from rankscope_diagnose import blame
from rankscope_diagnose.model.fabric import spans_nodes
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.exposure import Exposure, exposure
from rankscope_diagnose.model.speed.links import congestion, link_use
from rankscope_diagnose.model.speed.load import Reading, host_load
from rankscope_diagnose.model.speed.split import traces, working
from rankscope_diagnose.model.speed.traffic import SMALL_BYTES, bus_bandwidth, mostly
from rankscope_diagnose.rule import Suspect, Weight, rule
from rankscope_diagnose.sources.benchmarks import slow_seatings, slow_settings
from rankscope_diagnose.sources.placement import misplacements
from rankscope_report.words import size_of
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.load import Load
from rankscope_schemas.facts.speed import Benchmark, KernelTotals
from rankscope_schemas.report import Confidence, Culprit

Reason = tuple[str, Place]

FULL_SHARE = 0.75  # of a link's rate. Tuned collectives reach 80 to 95%, and no job sends all the time.
_ROOMY_SHARE = 0.5
_BUSY_SOFTIRQ_PERCENT = 10  # of all CPUs, while a few cores take all of a NIC's interrupts
_NOTICEABLE_SHARE = 0.15  # of the step
_LATENCY_BOUND_S = 200e-6  # a mean call this short moves too little to fill a link
_FORCED = ("NCCL_ALGO", "NCCL_PROTO", "NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS", "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE")


@rule(Cause.NETWORK_SATURATION)
def fabric_is_full(job: Job) -> Iterator[Suspect]:
    """Collectives take 30% of the step or more, and the links between nodes are full: they carry three quarters of
    their rate or more, or they count retransmits, pause frames, congestion notices or waits for credit at a high rate.

    With no profile of the step, it takes links that are that full for the whole time that they were watched.

    Not this when the job has one node, compute hides the collectives, a counter is high but does not rise, the traffic
    is a benchmark's, or the link is below its rate or not used with RDMA.
    """
    exposed, reasons = exposure(job), _signs_of_a_full_fabric(job)
    if not reasons or (exposed and not exposed.dominates):
        return
    is_busy = any(use.value >= FULL_SHARE for use in link_use(job)[:1])
    if exposed or (is_busy and job.course.steps and not job.of(Benchmark)):
        is_sure = exposed and exposed.of_the_step and is_busy and len(reasons) > 1
        yield _suspect(exposed, reasons, Confidence.HIGH if is_sure else Confidence.MEDIUM)


@rule(Cause.TOPOLOGY_MISMATCH)
def ranks_are_misplaced(job: Job) -> Iterator[Suspect]:
    """Ranks sit far from what they use, though something nearer was there: a NIC across the CPUs' interconnect, CPUs or
    memory on the other NUMA node, a tensor-parallel group cut by hosts, two GPUs of different NVLink pairs, or a gap in
    a Thunderbolt mesh. Or one benchmark is a fifth slower on some of a host's GPUs than on others.

    Not this when nothing nearer was there, or the step was profiled and loses little to waiting.
    """
    exposed = exposure(job)
    for found in misplacements(job):
        share = exposed.share if exposed and exposed.of_the_step else None
        if found.slows_the_host and (idle := _idle_share(job, found.culprits)) is not None:
            share = max(share or 0, idle)
        if found.plain or (share or 0) >= _NOTICEABLE_SHARE:
            is_cheap = share is not None and share < _NOTICEABLE_SHARE
            yield Suspect(
                summary=found.summary,
                weight=Weight.SLOWDOWN,
                confidence=Confidence.MEDIUM,
                evidence=[*found.evidence[:3], *([exposed.at] if exposed else [])],
                culprits=blame.narrow(job, found.culprits),
                step_share=share,
                dismissed="The step loses little to it." if is_cheap else None,
            )
    yield from slow_seatings(job)


@rule(Cause.COLLECTIVE_INEFFICIENCY)
def collectives_dominate(job: Job) -> Iterator[Suspect]:
    """Collectives with no compute beside them take 30% of the step or more, although the fabric has room. They are too
    small, too many for so little compute, not overlapped, or held to a poor algorithm by a variable; or a pipeline's
    stages wait for each other. Or a benchmark is a fifth slower with such a variable than without.

    It counts the time of the rank that waits least, since the others' time in a collective is mostly their wait for it.

    Not this when the links are full, or the time is spent waiting for a slow rank or its loader. With the traces of
    only a few ranks and nothing on the links, the verdict is `inconclusive`.
    """
    yield from slow_settings(job, _FORCED)
    exposed = exposure(job)
    if not exposed or not exposed.dominates or _signs_of_a_full_fabric(job):
        return
    room = _signs_of_room(job)
    if room or exposed.without_waiting:
        forced = [setting for name in _FORCED if (setting := job.setting(name)) and setting.value != "0"]
        reasons = [*room, *((f"{setting.name} is set to {setting.value}", setting.at) for setting in forced[:1])]
        is_shown = exposed.peers_are_even and (room or not spans_nodes(job))
        yield _suspect(exposed, reasons, Confidence.MEDIUM if is_shown else Confidence.LOW)


def _idle_share(job: Job, culprits: Sequence[Culprit]) -> float | None:
    """How long these ranks' GPUs wait for their hosts."""
    ranks = {culprit.rank for culprit in culprits}
    own = [trace for trace in traces(job) if trace.rank in ranks] or traces(job)
    return max((trace.share(lambda step: working(step) - step.compute_s) for trace in own), default=None)


def _suspect(exposed: Exposure | None, reasons: list[Reason], confidence: Confidence) -> Suspect:
    claims = [exposed.claim] if exposed else []
    return Suspect(
        summary="; ".join([*claims, *(claim for claim, _ in reasons[:2])]),
        weight=Weight.SLOWDOWN,
        confidence=confidence,
        evidence=[*([exposed.at] if exposed else []), *(at for _, at in reasons)],
        step_share=exposed.share if exposed and exposed.of_the_step else None,
        vague=not (exposed and exposed.without_waiting),
    )


def _port(reading: Reading) -> str:
    return " on ".join(filter(None, [reading.device or "a link", reading.host]))


@lru_cache(maxsize=1)
def _signs_of_a_full_fabric(job: Job) -> list[Reason]:
    if not spans_nodes(job):
        return []
    bandwidth = bus_bandwidth(job)
    reasons = [
        (f"{_port(use)} carries {use.value:.0%} of its rate", use.at)
        for use in link_use(job)[:1]
        if use.value >= FULL_SHARE
    ]
    for worst in congestion(job)[:1]:
        rise = worst.rise
        during = f" in {rise.seconds:,.0f} s" if rise.seconds else ""
        reasons.append((f"{_port(rise)} counted {rise.value:,.0f} {worst.what}{during}", rise.at))
    if bandwidth and bandwidth.between_nodes and (bandwidth.efficiency or 0) >= FULL_SHARE and not bandwidth.of_a_test:
        reasons.append((f"they reach {bandwidth.efficiency:.0%} of the links' rate", bandwidth.at))
    for level in sorted(host_load(job).levels(Load.SOFTIRQ_PERCENT), key=lambda level: -level.value)[:1]:
        if reasons and level.value >= _BUSY_SOFTIRQ_PERCENT:
            reasons.append((f"network interrupts take {level.value:.0f}% of the CPUs", level.at))
    return reasons


def _signs_of_room(job: Job) -> list[Reason]:
    reasons, bandwidth = [], bus_bandwidth(job)
    if calls := mostly(job, lambda calls: calls.operation == "send_recv"):
        reasons.append(
            ("most of that is in sends and receives, as when a pipeline has too few micro-batches", calls.at)
        )
    elif calls := mostly(job, lambda calls: 0 < (calls.size_bytes or 0) < SMALL_BYTES):
        reasons.append((f"most of that is in calls as small as {size_of(calls.size_bytes or 0)}", calls.at))
    for totals in job.of(KernelTotals)[:1]:
        if totals.collective_calls and (mean_s := totals.collective_s / totals.collective_calls) < _LATENCY_BOUND_S:
            reasons.append((f"the mean call is only {mean_s * 1e6:.0f} us long", totals.at))
    if bandwidth and not bandwidth.of_a_test and (bandwidth.efficiency or 1) < _ROOMY_SHARE:
        reasons.append((f"they reach only {bandwidth.efficiency:.0%} of the links' rate", bandwidth.at))
    for use in link_use(job)[:1] if spans_nodes(job) else ():
        if use.value < _ROOMY_SHARE:
            reasons.append((f"the busiest link carries {use.value:.0%} of its rate", use.at))
    return reasons
