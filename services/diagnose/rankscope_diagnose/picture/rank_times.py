"""Each rank's own time, as the straggler rules compare it."""

from collections.abc import Sequence
from math import ceil, isfinite
from statistics import fmean, median
from typing import Literal

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.skew import SLOW_RATIO, Skew, skew, skew_outside_collectives, skew_with_host
from rankscope_schemas.picture.speed import RankBand, RankTime, RankTimes
from rankscope_schemas.report import Assessment

_ALL_LISTED, _SLOWEST_LISTED, _MOST_BANDS = 16, 5, 128


def rank_times(job: Job, assessment: Assessment) -> RankTimes | None:
    culprits = _slow_culprits(job, assessment)
    measure, found = _telling(job, culprits)
    means = ((rank, fmean(work.seconds.values())) for rank, work in sorted(found.works.items()))
    seconds = {rank: mean_s for rank, mean_s in means if isfinite(mean_s)}
    if len(seconds) < 2 or max(seconds.values()) <= 0:
        return None
    ratios = {one.work.rank: round(one.ratio, 3) for one in found.standings if isfinite(one.ratio)}

    def time_of(rank: int) -> RankTime:
        host, own_s = job.roster.culprit(rank).host, round(seconds[rank], 6)
        return RankTime(rank=rank, host=host, seconds=own_s, ratio=ratios.get(rank), is_culprit=rank in culprits)

    def band_of(ranks: Sequence[int]) -> RankBand:
        return RankBand(
            first=ranks[0],
            last=ranks[-1],
            fastest_s=round(min(map(seconds.__getitem__, ranks)), 6),
            slowest=time_of(max(ranks, key=seconds.__getitem__)),
            has_culprit=not culprits.isdisjoint(ranks),
        )

    listed, bands = list(seconds), []
    if len(listed) > _ALL_LISTED:
        size = ceil(len(listed) / _MOST_BANDS)
        bands = [band_of(listed[start : start + size]) for start in range(0, len(listed), size)]
        listed = sorted(listed, key=lambda rank: (rank not in culprits, -ratios.get(rank, 0)))[:_SLOWEST_LISTED]
    return RankTimes(
        measure=measure,
        whole_run=any(work.whole_run for work in found.works.values()),
        measured=len(seconds),
        median_s=round(median(seconds.values()), 6),
        stages=len(found.stages.members),
        listed=list(map(time_of, listed)),
        bands=bands,
    )


def _slow_culprits(job: Job, assessment: Assessment) -> set[int]:
    """The rank that crashed is not to blame for the time that it took before."""
    culprits = assessment.verdict.culprits if assessment.job.slow else []
    hosts = {one.host for one in culprits if one.host and one.rank is None and one.gpu is None and not one.nic}
    on_hosts = {rank for rank, worker in job.roster.workers.items() if worker.host in hosts} if hosts else set()
    return on_hosts | {one.rank for one in culprits if one.rank is not None}


def _telling(
    job: Job, culprits: set[int]
) -> tuple[Literal["compute", "compute_and_host", "outside_collectives"], Skew]:
    """Compute, unless it takes a wider measure to show what the verdict found."""

    def shows_culprit(found: Skew) -> bool:
        return any(one.work.rank in culprits and (one.ratio >= SLOW_RATIO or one.stalls) for one in found.standings)

    if culprits and not shows_culprit(skew(job)):
        if shows_culprit(found := skew_with_host(job)):
            return "compute_and_host", found
        if shows_culprit(found := skew_outside_collectives(job)):
            return "outside_collectives", found
    return "compute", skew(job)
