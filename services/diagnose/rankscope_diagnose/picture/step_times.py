"""The time of each step, from the log that the pace was read from, or else from the traces."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from statistics import fmean, median

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.pace import latest_file, logged_times
from rankscope_diagnose.model.speed.split import traces
from rankscope_diagnose.overview import SAVED_STEP
from rankscope_schemas.facts.job import Milestone, Steps
from rankscope_schemas.picture.speed import StepTimes

Point = tuple[int, float]

_FEWEST_POINTS, _MOST_POINTS, _MOST_CHECKPOINTS = 3, 600, 200
_LONGEST_STEP_S = 1e9
_SMALLEST_SAMPLE = 256  # a reader keeps at least as many of a series that it thins
_NO_STEP = -1
# ckpt/step_500      at step 500      iter_0000500.pt
_NAMED_STEP = re.compile(r"(?<![a-z])(?:step|iter)[ _=-]?(\d{1,12})\b")


def step_times(job: Job) -> StepTimes | None:
    return _logged(job) or _traced(job)


def _logged(job: Job) -> StepTimes | None:
    series = latest_file(job, lambda steps: steps.step_times_s)
    points = [point for steps in series for point in _points_of(steps) if 0 < point[1] < _LONGEST_STEP_S]
    if len(points) < _FEWEST_POINTS or not (steady := logged_times(job)):
        return None
    if not (numbered := _rises([_NO_STEP, *(step for step, _ in points)])):  # the count may start anew with each epoch
        points = [(place, time_s) for place, (_, time_s) in enumerate(points, 1)]
    kept = _thinned(points)
    may_miss = any(len(one.step_times_s) >= _SMALLEST_SAMPLE and _points_of(one)[0][0] == _NO_STEP for one in series)
    names = (one.detail for one in job.of(Milestone) if one.what == "checkpoint" and one.detail)
    saved = (SAVED_STEP.search(name) or _NAMED_STEP.search(name) for name in names)
    shown = range(points[0][0], max(points[-1][0], series[-1].last_step or 0) + 1)
    checkpoints = sorted({int(found[1]) for found in saved if found and int(found[1]) in shown})
    return StepTimes(
        source="log",
        numbered=numbered,
        places=[place for place, _ in kept],
        seconds=[float(f"{time_s:.5g}") for _, time_s in kept],
        median_s=median(steady),
        sampled=may_miss or len(kept) < len(points) or any(steps.slowest for steps in series),
        keeps_slowest=not may_miss,
        checkpoints=checkpoints[-_MOST_CHECKPOINTS:] if numbered else [],
    )


def _points_of(steps: Steps) -> list[Point]:
    """With no numbers, or with some that go back, the times keep their order and stand at no step."""
    if len(steps.timed_steps) != len(steps.step_times_s) or not _rises(steps.timed_steps):
        return [(_NO_STEP, time_s) for time_s in steps.step_times_s]
    return sorted((dict(zip(steps.timed_steps, steps.step_times_s, strict=True)) | dict(steps.slowest)).items())


def _rises(steps: Sequence[int]) -> bool:
    return all(one < other for one, other in pairwise(steps))


def _traced(job: Job) -> StepTimes | None:
    on_ranks: dict[int, list[float]] = defaultdict(list)
    for trace in traces(job):
        for step in trace.steps:
            if step.step is not None and step.seconds < _LONGEST_STEP_S:
                on_ranks[step.step].append(step.seconds)
    points = [(step, fmean(times_s)) for step, times_s in sorted(on_ranks.items())]
    if len(points) < _FEWEST_POINTS:
        return None
    kept = _thinned(points)
    return StepTimes(
        source="traces",
        numbered=True,
        places=[place for place, _ in kept],
        seconds=[float(f"{time_s:.5g}") for _, time_s in kept],
        median_s=median(time_s for _, time_s in points),
        sampled=len(kept) < len(points),
        checkpoints=[],
    )


def _thinned(points: list[Point]) -> list[Point]:
    """The slowest and the fastest of each stretch, since a mean would flatten a spike."""
    if len(points) <= _MOST_POINTS:
        return points
    size = ceil(2 * len(points) / _MOST_POINTS)
    stretches = (points[start : start + size] for start in range(0, len(points), size))
    return sorted({pick(stretch, key=lambda point: point[1]) for stretch in stretches for pick in (min, max)})
