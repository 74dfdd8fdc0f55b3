"""PCIe links that are slow, and peer-to-peer traffic that cannot pass them."""

import re
from collections.abc import Iterator

from rankscope_catalog.throttling import BUSY_PERCENT
from rankscope_diagnose import blame
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.waits import silent_ranks, waiting_ranks
from rankscope_diagnose.rule import Suspect, Weight, rule
from rankscope_diagnose.sources.gpu_states import failed_diagnostics, slowdown
from rankscope_diagnose.sources.job_output import job_errors
from rankscope_diagnose.sources.node_logs import Report, at_most_medium, events, node_faults, printing_hosts
from rankscope_diagnose.sources.telemetry import Readings, readings, rises
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.node import AccessControl, Gauge, GpuProblem, NodeEvent
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Confidence, Culprit

_MAXIMA = {Gauge.PCIE_WIDTH: Gauge.MAX_PCIE_WIDTH, Gauge.PCIE_GENERATION: Gauge.MAX_PCIE_GENERATION}
# These reach their CPU over NVLink, and their PCIe link carries no data.
_SUPERCHIP = re.compile(r"\bG[HB](?:10|[23]00)\b")
_BY_DESIGN_SHARE = 0.5  # many boards and clouds give every GPU eight lanes, or the generation before
# At the bit error rate that PCIe allows, 16 lanes of generation 5 replay 31 times a minute.
_REPLAYS_A_MINUTE = 100
_UNDATED_REPLAYS = 1000
_FIRST_COLLECTIVES = 2  # a barrier can pass where the first transfer of data hangs


@rule(Cause.PCIE_DEGRADED)
def pcie_link_degraded(job: Job) -> Iterator[Suspect]:
    """Under load, a GPU's PCIe link is narrower or slower than its peers', or has under half of the card's bandwidth.

    It also takes replays that pile up, and an uncorrected PCIe error on a GPU as the job stops.

    Not this when the GPU is idle, since it then lowers its link to save power; when the replay counter is high but
    stands still; or when only `dcgmi diag` complains of replays, whose limit was long too low for fast links.
    """
    yield from _slow_links(job)
    replaying = {
        gpu: [rise.sample.at]
        for gpu, rise in rises(job, Gauge.PCIE_REPLAYS).items()
        if rise.by >= (_REPLAYS_A_MINUTE * max(rise.seconds / 60, 1) if rise.seconds else _UNDATED_REPLAYS)
    }
    if replaying:
        yield slowdown(job, "the PCIe link of {gpu} keeps sending packets again", Confidence.MEDIUM, replaying)
    yield from failed_diagnostics(job, GpuProblem.PCIE, "DCGM's diagnostic finds the PCIe link of {gpu} slow")
    claim = "the PCIe link of {gpu} had an uncorrected error{when}"
    yield from map(at_most_medium, node_faults(job, _on_gpus(job, Sign.PCIE_ERROR), claim, Weight.INDIRECT))


def _slow_links(job: Job) -> Iterator[Suspect]:
    hosts: dict[tuple[str | None, str], list[Readings]] = {}
    for its in readings(job):
        if not _SUPERCHIP.search(its.model):
            hosts.setdefault((its.gpu.host, its.file), []).append(its)
    found: dict[tuple[str, Confidence], dict[Culprit, list[Place]]] = {}
    for gpus in hosts.values():
        for gauge in _MAXIMA:
            for its, state, confidence in _below_par(gpus, gauge):
                # Half the bandwidth on every GPU is no reason to call a job that worked unwell.
                if confidence is not Confidence.LOW or not job.course.has_job_output:
                    series = its.gauges[gauge]
                    found.setdefault((state, confidence), {})[its.gpu] = [series.low_at or series.at]
    for (state, confidence), evidence in found.items():
        yield slowdown(job, "the PCIe link of {gpu} " + state, confidence, evidence)


def _below_par(gpus: list[Readings], gauge: Gauge) -> Iterator[tuple[Readings, str, Confidence]]:
    values = {its: value for its in gpus if (value := _while_awake(its, gauge))}
    maxima = {its: its.mean(_MAXIMA[gauge]) or max(values.values()) for its in values}
    is_width = gauge is Gauge.PCIE_WIDTH
    # Each generation doubles the rate.
    shares = {
        its: value / maxima[its] if is_width else 2 ** min(value - maxima[its], 0) for its, value in values.items()
    }
    best = min(max(shares.values(), default=1), 1)
    for its, share in shares.items():
        state = f"{'has' if is_width else 'runs at generation'} {values[its]:g} of {maxima[its]:g}{' lanes' * is_width}"
        if share < best or (share < _BY_DESIGN_SHARE and _was_loaded(its)):
            yield its, state, Confidence.MEDIUM
        elif share < 1 and _was_loaded(its) and min(shares.values()) == best:
            yield its, f"{state}, though the board may be built so", Confidence.LOW


def _was_loaded(its: Readings) -> bool:
    utilisation = its.gauges.get(Gauge.UTILISATION_PERCENT)
    return bool(utilisation and utilisation.high >= BUSY_PERCENT)


def _while_awake(its: Readings, gauge: Gauge) -> float | None:
    """The link's width or generation at a time when it was not saving power."""
    if not (series := its.gauges.get(gauge)):
        return None
    if _was_loaded(its):
        return series.latest if its.gauges[Gauge.UTILISATION_PERCENT].latest >= BUSY_PERCENT else series.high
    # A link that saves power lowers its speed first, so at full speed its width is all it has.
    generation, maximum = its.mean(Gauge.PCIE_GENERATION), its.mean(Gauge.MAX_PCIE_GENERATION)
    return series.high if generation and generation == maximum else None


@rule(Cause.P2P_BLOCKED)
def peer_to_peer_is_blocked(job: Job) -> Iterator[Suspect]:
    """GPUs cannot reach each other's memory, or a NIC cannot reach theirs: ACS, the IOMMU, or a card without P2P.

    It takes CUDA's own refusal, or an IOMMU fault on a GPU. ACS that redirects traffic counts only with a job that
    hangs in its first collective, or whose first RDMA transfer fails with a protection error.

    Not this when ACS is on and the job ran: many hosts work with it. Nor when a rank is missing from the collective.
    """
    medium = Confidence.MEDIUM
    claim = "{who} could not reach a peer GPU's memory: {message}"
    yield from job_errors(job, Sign.P2P_FAILED, claim, confidence=medium, locate=printing_hosts)

    refused = [] if job.course.steps else job.errors(Sign.RDMA_PROTECTION_ERROR)
    hung = _hung_at_once(job)
    # Disk and USB controllers raise IOMMU faults too.
    iommu = events(job, Sign.IOMMU_FAULT) if refused or hung else _on_gpus(job, Sign.IOMMU_FAULT)
    claim = "the IOMMU{where} refused a device access to memory{when}"
    yield from map(at_most_medium, node_faults(job, iommu, claim, Weight.ERROR if refused else Weight.INDIRECT))

    bridges = [acs for acs in job.of(AccessControl) if not job.is_elsewhere(job.node_of(acs))]
    redirecting = [acs for acs in bridges if acs.redirects and acs.above_gpu is not False]
    if refused:
        claim = "a NIC{where} was refused access to memory in the job's first transfers: {message}"
        hosts = {None, *(culprit.host for culprit in printing_hosts(job, refused))}
        there = [acs for acs in redirecting if job.node_of(acs) in hosts or len(hosts) == 1]
        if there:
            yield _redirected(job, there, refused[0].at, "RDMA fails with a protection error", Weight.ERROR, medium)
        elif not any(job.node_of(acs) in hosts for acs in bridges):
            yield from job_errors(
                job,
                Sign.RDMA_PROTECTION_ERROR,
                claim,
                weight=Weight.HINT,
                confidence=Confidence.LOW,
                locate=printing_hosts,
            )
    elif hung and redirecting:
        # Between hosts, a network that drops packets hangs the first collective too.
        confidence = medium if len(job.roster.hosts) <= 1 else Confidence.LOW
        yield _redirected(job, redirecting, hung, "every rank hangs in its first collective", Weight.HINT, confidence)


def _hung_at_once(job: Job) -> Place | None:
    timeouts = job.course.timeouts
    if (
        job.course.steps
        or not timeouts
        or silent_ranks(job)
        or 0 < len(waiting_ranks(job)) < (job.roster.world_size or 0)
    ):
        return None
    is_first = all(timeout.sequence is not None and timeout.sequence <= _FIRST_COLLECTIVES for timeout in timeouts)
    return timeouts[0].at if is_first else None


def _redirected(
    job: Job, bridges: list[AccessControl], symptom: Place, what: str, weight: Weight, confidence: Confidence
) -> Suspect:
    culprits = blame.distinct(Culprit(host=job.node_of(acs)) for acs in bridges)
    return Suspect(
        summary=f"ACS{blame.on_hosts(culprits)} sends peer-to-peer traffic through the CPU, and {what}",
        weight=weight,
        confidence=confidence,
        evidence=[symptom, *(acs.at for acs in bridges[:2])],
        culprits=culprits,
    )


def _on_gpus(job: Job, sign: Sign) -> list[Report]:
    return [
        event
        for event in job.of(NodeEvent)
        if event.sign is sign
        and any(job.gpus.is_gpu(host, event.pci) for host in (job.node_of(event), job.hosts.stated(event)))
    ]
