"""GPUs that wait for their input, or for a checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from rankscope_diagnose import blame
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.load import Reading, host_load
from rankscope_diagnose.model.speed.split import loading, split, steps_with, traces
from rankscope_diagnose.rule import Suspect, Weight, rule
from rankscope_diagnose.sources.telemetry import mean_utilisation, used_gpus
from rankscope_report.words import brief_time, counted
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.load import Load
from rankscope_schemas.report import Confidence, Culprit

Reason = tuple[str, Reading]

_DOMINANT_SHARE = 0.2  # of the step; a loader that keeps up costs a percent or two
_FEWEST_STEPS = 3
_IDLE_SHARE, _FEWEST_SAMPLES = 0.6, 3  # GPU utilisation below this is starved: training keeps it above 0.9
IOWAIT_PERCENT = 10  # of all CPUs
BUSY_PERCENT = 90
# An NVMe disk shows 100% busy long before it is full, so a busy disk counts only if its requests also queue.
_QUEUED_MS, _SLOW_MS = 5, 50


@dataclass(frozen=True, slots=True)
class _Starvation:
    claim: str
    at: Place
    share: float | None  # None where only the GPUs' utilisation shows it
    culprits: list[Culprit]
    confidence: Confidence


@rule(Cause.DATALOADER_BOTTLENECK)
def loader_starves_the_gpus(job: Job) -> Iterator[Suspect]:
    """The job waits for its next batch for a fifth of the step or more, by a profiler's trace or the framework's timer.
    Where only some ranks wait, they are the culprits.

    With neither, it takes GPUs that are mostly idle while the loader's workers, or all of the host's CPUs, are busy.

    Not this when the loader itself waits for storage, only the first steps are slow, or the GPU still has work queued.
    """
    starved = _starvation(job)
    if not starved or _slow_storage(job, starved):
        return
    busy = _busy_cpus(job, starved)
    if starved.share is not None or busy:
        yield _suspect(job, starved, busy)


@rule(Cause.STORAGE_IO)
def storage_slows_the_step(job: Job) -> Iterator[Suspect]:
    """The job waits for its input while its hosts wait for storage: I/O wait is a tenth of all CPU time, or a disk or
    mount is busy and its requests queue. Or saving checkpoints takes a fifth of the job's time.

    Not this when the disk is busy but the GPUs are too, the loader's workers use all their CPU time, the figure is the
    mean since the host started, or there was only one save.
    """
    starved = _starvation(job)
    if starved and (slow := _slow_storage(job, starved)):
        yield _suspect(job, starved, slow)
    parts = split(job)
    if parts and parts.storage and (share := parts.cost(parts.storage) or 0) >= _DOMINANT_SHARE:
        yield Suspect(
            summary=f"checkpoints or other file I/O stop the job for {brief_time(parts.storage.cost_s)} a step",
            weight=Weight.SLOWDOWN,
            confidence=Confidence.HIGH if parts.storage.samples >= _FEWEST_STEPS else Confidence.MEDIUM,
            evidence=[parts.storage.at],
            step_share=share,
        )


def _suspect(job: Job, starved: _Starvation, reasons: list[Reason]) -> Suspect:
    return Suspect(
        summary="; ".join([starved.claim, *(claim for claim, _ in reasons[:2])]),
        weight=Weight.SLOWDOWN,
        confidence=starved.confidence,
        evidence=[starved.at, *(reading.at for _, reading in reasons)],
        culprits=blame.narrow(job, starved.culprits),
        step_share=starved.share,
    )


def _starvation(job: Job) -> _Starvation | None:
    parts = split(job)
    if parts and parts.loader:
        share = parts.cost(parts.loader) or 0
        if share < _DOMINANT_SHARE:
            return None
        culprits = _starved_ranks(job, share)
        claim = f"{parts.subject} waits {brief_time(parts.loader.cost_s)} for the data loader"
        waits = len(steps_with(traces(job), loading)) if traces(job) and parts.per_step else parts.loader.samples
        confidence = Confidence.HIGH if waits >= _FEWEST_STEPS else Confidence.LOW
        if culprits:
            claim += (
                f" of {blame.who(job, culprits)} (the others may be nearly as slow, if workers load ahead for them)"
            )
            confidence = Confidence.MEDIUM if confidence is Confidence.HIGH else confidence
        return _Starvation(claim, parts.loader.at, share, culprits, confidence)
    # Samples that rise from nothing to full may only show the job starting.
    gpus = [its for its in used_gpus(job) if its.count >= _FEWEST_SAMPLES and (its.first or its.latest < BUSY_PERCENT)]
    if gpus and (busy := mean_utilisation(gpus)) < _IDLE_SHARE:
        idlest = min(gpus, key=lambda series: series.mean)
        claim = f"the GPUs are busy only {busy:.0%} of the time"
        return _Starvation(claim, idlest.low_at or idlest.at, None, [], Confidence.MEDIUM)
    return None


def _starved_ranks(job: Job, share: float) -> list[Culprit]:
    """With workers that load ahead, one rank takes the wait for all. So another that ever waits clears it."""
    traced = [trace for trace in traces(job) if trace.rank is not None]
    waiting = [trace for trace in traced if trace.share(loading) >= share / 2]
    others = [trace for trace in traced if trace.share(loading) < share / 2]
    usual_s = min((trace.mean(loading) for trace in waiting), default=0)
    if len(waiting) > len(others) or any(step.loader_s > usual_s / 2 for trace in others for step in trace.steps):
        return []
    return blame.distinct(job.roster.culprit(trace.rank or 0) for trace in waiting)


def _levels(job: Job, starved: _Starvation, load: Load) -> list[Reading]:
    """On the starved ranks' hosts, the highest first."""
    hosts = {culprit.host for culprit in starved.culprits}
    found = (level for level in host_load(job).levels(load) if not hosts or level.host in (None, *hosts))
    return sorted(found, key=lambda level: -level.value)


def _where(reading: Reading) -> str:
    return f" on {reading.host}" if reading.host else ""


def _busy_workers(job: Job, starved: _Starvation) -> list[Reason]:
    workers = _levels(job, starved, Load.LOADER_CPU_PERCENT)
    if workers and (usual := median(worker.value for worker in workers)) >= BUSY_PERCENT * 0.9:
        return [(f"{counted(len(workers), 'loader worker')} each use {usual:.0f}% of a core", workers[0])]
    return []


def _busy_cpus(job: Job, starved: _Starvation) -> list[Reason]:
    full = [level for level in _levels(job, starved, Load.CPU_BUSY_PERCENT)[:1] if level.value >= BUSY_PERCENT]
    return [*_busy_workers(job, starved), *((f"the CPUs{_where(its)} are {its.value:.0f}% busy", its) for its in full)]


def _slow_storage(job: Job, starved: _Starvation) -> list[Reason]:
    if _busy_workers(job, starved):
        return []
    reasons = [
        (f"the CPUs{_where(level)} wait for I/O {level.value:.0f}% of the time", level)
        for level in _levels(job, starved, Load.IOWAIT_PERCENT)[:1]
        if level.value >= IOWAIT_PERCENT
    ]
    waits = {(level.host, level.device): level for level in reversed(_levels(job, starved, Load.DISK_WAIT_MS))}
    busy = {(level.host, level.device): level for level in reversed(_levels(job, starved, Load.DISK_BUSY_PERCENT))}
    for disk, level in reversed(busy.items()):
        if level.value >= BUSY_PERCENT and (waits[disk].value >= _QUEUED_MS if disk in waits else bool(reasons)):
            return [*reasons, (f"{level.device}{_where(level)} is {level.value:.0f}% busy", level)]
    # A network file system has no figure for busy, and a local disk that is hardly used can be slow to no effect.
    for disk, level in reversed(waits.items()):
        if level.value >= _SLOW_MS and disk not in busy:
            return [*reasons, (f"a request to {level.device}{_where(level)} takes {level.value:,.0f} ms", level)]
    return reasons
