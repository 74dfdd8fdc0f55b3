"""Each rank's own compute time against its peers', step by step.

Ranks that synchronise share one step time, and lateness in a collective is passed on, so neither names a slow rank.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean, median

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.split import Part, computing, timers, traces, working
from rankscope_diagnose.model.speed.stages import Stages, stages
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.speed import KernelTotals

SLOW_RATIO = 1.1  # healthy GPUs of one model differ by a few percent
GLARING_RATIO = 1.5


@dataclass(frozen=True, slots=True)
class Work:
    """One rank's compute time in each step, or in each report of a timer."""

    rank: int
    at: Place
    seconds: dict[int | None, float]
    whole_run: bool = False  # one sum, in which slowness that moves has evened out


@dataclass(frozen=True, slots=True)
class Standing:
    work: Work
    ratio: float  # to its peers' median, in the median step
    excess_s: float
    steps: int
    slow_steps: int
    peers: int
    stalls: int  # the steps in which it is glaringly slow
    mean_excess_s: float


@dataclass(frozen=True, slots=True)
class Skew:
    works: dict[int, Work]
    stages: Stages
    usual_s: list[float]  # of each stage
    standings: list[Standing]

    @property
    def worst(self) -> float | None:
        return max((max(0.0, standing.ratio - 1) for standing in self.standings), default=None)


@lru_cache(maxsize=1)
def skew(job: Job) -> Skew:
    return _skew_of(job, max(_traced(job, computing, "computes"), _timed(job), _summed(job), key=len))


def skew_with_host(job: Job) -> Skew:
    """A slow host leaves its GPU's kernels as fast as any, with gaps between them."""
    return _skew_of(job, _traced(job, working, "computes or leaves its GPU idle"))


def skew_outside_collectives(job: Job) -> Skew:
    """All that a rank's peers wait for: its loader and its storage too."""
    return _skew_of(job, _traced(job, lambda step: step.seconds - step.exposed_s, "is outside collectives"))


def _skew_of(job: Job, works: dict[int, Work]) -> Skew:
    its_stages = stages(job, works.keys())
    usual_s = [median(fmean(works[rank].seconds.values()) for rank in stage) for stage in its_stages.members if stage]
    heaviest_s = max(usual_s, default=0)
    standings = [
        # A rank in a light stage holds nobody up until it is slower than the heaviest stage.
        replace(standing, excess_s=standing.excess_s - (heaviest_s - its_usual_s))
        for stage, its_usual_s in zip(its_stages.members, usual_s, strict=False)
        for standing in _compare([works[rank] for rank in stage])
    ]
    return Skew(works, its_stages, usual_s, standings)


def _traced(job: Job, part: Part, doing: str) -> dict[int, Work]:
    return {
        trace.rank: Work(trace.rank, trace.quote(part, doing), {s.step: part(s) for s in trace.steps})
        for trace in traces(job)
        if trace.rank is not None
    }


def _timed(job: Job) -> dict[int, Work]:
    works: dict[int, Work] = {}
    for timer in sorted(timers(job, "compute"), key=lambda timer: -timer.times_s[-1]):
        if (rank := timer.origin.rank) is not None and not timer.fastest_s:
            seconds = works.setdefault(rank, Work(rank, timer.end, defaultdict(float))).seconds
            for report, time_s in enumerate(timer.times_s[1:] or timer.times_s):
                seconds[report] += time_s
    return works


def _summed(job: Job) -> dict[int, Work]:
    """A sum over a whole run compares only with one of as many collectives, and so of as many steps."""
    sums = [(job.roster.rank_of(totals), totals) for totals in job.of(KernelTotals) if totals.collective_share]
    if len({totals.collective_calls for _, totals in sums}) != 1:
        return {}
    return {
        rank: Work(rank, totals.at, {None: totals.collective_s * (1 / totals.collective_share - 1)}, whole_run=True)
        for rank, totals in sums
        if rank is not None
    }


def _compare(stage: Sequence[Work]) -> list[Standing]:
    by_step: dict[int | None, list[tuple[float, int]]] = defaultdict(list)
    for work in stage:
        for step, seconds in work.seconds.items():
            by_step[step].append((seconds, work.rank))
    pairs: dict[int, list[tuple[float, float]]] = defaultdict(list)  # its own time, and its peers'
    for times in by_step.values():
        times.sort()
        for place, (seconds, rank) in enumerate(times if len(times) > 1 else ()):
            if usual_s := _median_without(times, place):
                pairs[rank].append((seconds, usual_s))
    return [
        Standing(
            work=work,
            ratio=median(own / usual for own, usual in its),
            excess_s=median(own - usual for own, usual in its),
            steps=len(its),
            slow_steps=sum(own >= SLOW_RATIO * usual for own, usual in its),
            peers=len(stage) - 1,
            stalls=sum(own >= GLARING_RATIO * usual for own, usual in its),
            mean_excess_s=fmean(own - usual for own, usual in its),
        )
        for work in stage
        if (its := pairs.get(work.rank))
    ]


def _median_without(ordered: Sequence[tuple[float, int]], left_out: int) -> float:
    middles = ((len(ordered) - 2) // 2, (len(ordered) - 1) // 2)
    return fmean(ordered[at + (at >= left_out)][0] for at in middles)
