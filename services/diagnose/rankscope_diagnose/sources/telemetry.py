"""The readings of the GPUs that the job may have used."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from rankscope_catalog.throttling import BUSY_PERCENT
from rankscope_diagnose.model.job import Job, Timing
from rankscope_schemas.facts.base import Origin
from rankscope_schemas.facts.node import Gauge, GpuId, GpuSeries
from rankscope_schemas.report import Culprit

# These describe the card or its set-up, so one file's value holds in another.
_SETTINGS = (
    Gauge.MAX_SM_CLOCK_MHZ,
    Gauge.POWER_LIMIT_W,
    Gauge.DEFAULT_POWER_LIMIT_W,
    Gauge.MAX_PCIE_WIDTH,
    Gauge.MAX_PCIE_GENERATION,
)

# A series' file, origin and GPU as plain values, which hash several times faster than records do.
_WHOSE = attrgetter(
    "at.file", *(f"origin.{part.name}" for part in fields(Origin)), *(f"gpu.{part.name}" for part in fields(GpuId))
)


@dataclass(eq=False, slots=True)
class Readings:
    """One GPU in one file. Files are kept apart, since one may show it under load and another idle."""

    gpu: Culprit
    file: str
    model: str
    gauges: dict[Gauge, GpuSeries] = field(default_factory=dict)

    def mean(self, gauge: Gauge) -> float | None:
        return self.gauges[gauge].mean if gauge in self.gauges else None

    @property
    def is_busy(self) -> bool:
        return (self.mean(Gauge.UTILISATION_PERCENT) or 0) >= BUSY_PERCENT


class Rise(NamedTuple):
    """How far a counter moved. `seconds` is None where the samples have no stamps."""

    by: float
    seconds: float | None
    sample: GpuSeries  # the one that reached the top


def peak(series: GpuSeries) -> GpuSeries:
    """The series, placed and dated at its highest sample."""
    return replace(series, at=series.high_at or series.at, last=None)


def is_jobs_gpu(job: Job, gpu: Culprit) -> bool:
    """False only where the GPU is known to have had no part in the job."""
    roster = job.roster
    if job.is_elsewhere(gpu.host):
        return False
    if gpu.rank is not None or not (roster.is_complete and roster.gpus_known(gpu.host)):
        return True
    return not gpu.pci


@lru_cache(maxsize=1)
def readings(job: Job) -> list[Readings]:
    found: dict[tuple[Culprit, str], Readings] = {}
    named: dict[Hashable, Readings | None] = {}  # a GPU has a dozen series in a file
    for series in _not_before(job):
        if (its := named.get(name := _WHOSE(series))) is None and name not in named:
            gpu, file = job.locate_gpu(series, series.gpu), series.at.file
            if is_jobs_gpu(job, gpu):
                model = job.gpus.model(job.hosts.stated(series), GpuId(gpu.gpu, gpu.pci))
                its = found.setdefault((gpu, file), Readings(gpu, file, model))
            named[name] = its
        if its:
            its.gauges[series.gauge] = series
    _share_settings(found.values())
    return list(found.values())


def _not_before(job: Job) -> Iterator[GpuSeries]:
    are_early: dict[Hashable, bool] = {}  # most series cover the same time
    for series in job.of(GpuSeries):
        if (began := series.at.time) and (ended := (series.last or series.at).time):
            file = series.at.file
            span = file, began.seconds, began.clock, began.utc_offset_s, ended.seconds, ended.clock, ended.utc_offset_s
            if (is_early := are_early.get(span)) is None:
                is_early = are_early[span] = job.timing(series) is Timing.BEFORE
            if is_early:
                continue
        yield series


def _share_settings(found: Iterable[Readings]) -> None:
    by_gpu: dict[Culprit, list[Readings]] = defaultdict(list)
    for its in found:
        if its.gpu.host:
            by_gpu[its.gpu].append(its)
    for files in by_gpu.values():
        if len(files) > 1:
            settings = {gauge: its.gauges[gauge] for its in files for gauge in _SETTINGS if gauge in its.gauges}
            for its in files:
                its.gauges = settings | its.gauges


def used_gpus(job: Job) -> list[GpuSeries]:
    """The utilisation of each GPU that worked. One sample of a job that failed may well be from after its end."""
    found = (its.gauges.get(Gauge.UTILISATION_PERCENT) for its in readings(job))
    worked = [series for series in found if series and series.high and not job.is_of_another_time(series)]
    return [series for series in worked if series.count > 1 or not job.course.failed]


def mean_utilisation(gpus: Sequence[GpuSeries]) -> float:
    return fmean([series.mean for series in gpus], [series.count for series in gpus]) / 100


def neighbourhoods(job: Job, gauge: Gauge) -> list[list[Readings]]:
    """The GPUs that have this gauge, in groups that one tool read on one host."""
    groups: dict[tuple[str | None, str], list[Readings]] = defaultdict(list)
    for its in readings(job):
        if gauge in its.gauges:
            groups[its.gpu.host, its.file].append(its)
    return list(groups.values())


def rises(job: Job, gauge: Gauge) -> dict[Culprit, Rise]:
    """The counters that grew: within one file, or from one stamped file of a host to a later one."""
    grown: dict[Culprit, Rise] = {}
    earliest: dict[Culprit, GpuSeries] = {}
    counted = [(its.gpu, its.gauges[gauge]) for its in readings(job) if gauge in its.gauges]
    for gpu, series in sorted(counted, key=lambda pair: job.timeline.seconds(pair[1].at) or 0):
        first = earliest.setdefault(gpu, series) if gpu.host and job.timeline.seconds(series.at) else series
        if series.latest > first.first and series.latest >= series.high:
            began, ended = job.timeline.seconds(first.at), job.timeline.seconds(series.end)
            seconds = ended - began if began and ended and ended > began else None
            grown[gpu] = Rise(series.latest - first.first, seconds, peak(series))
    return grown
