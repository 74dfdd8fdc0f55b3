"""The job's steady pace, from its step lines or else from its traces."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from statistics import fmean, median, quantiles
from typing import TypeVar

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.runs import profiles
from rankscope_schemas.facts.job import Steps
from rankscope_schemas.facts.speed import Profile, StepSplit

T = TypeVar("T")

_WARMING_UP = 1.25  # times the later steps' median; compilation and autotuning can last for several steps
_LONGEST_WARM_UP = 8  # samples, or a tenth of a long series
_TRIMMED_SHARE = 0.1
_FEWEST_FOR_PAUSES = 20
_SLOWED = 1.4  # a GPU that warms up, and evaluations that grow, cost less
_FEWEST_IN_A_QUARTER = 3
_PLAUSIBLE = (1e-12, 1e9)  # seconds for a token, or for a step


@dataclass(frozen=True, slots=True)
class Pace:
    step_s: float | None
    tokens_per_s: float | None
    samples_per_s: float | None
    pause_share: float | None  # of the time: what the slowest steps take beyond `step_s`


def without_warm_up(samples: Sequence[T], seconds: Callable[[T], float]) -> Sequence[T]:
    """Drops the slow samples at the start, but never more than half."""
    if not (most := min(len(samples) // 2, max(_LONGEST_WARM_UP, len(samples) // 10))):
        return samples
    steady_s = median(map(seconds, samples[len(samples) // 2 :]))
    return samples[next((at for at in range(most) if seconds(samples[at]) <= _WARMING_UP * steady_s), most) :]


def typical(values: Iterable[float]) -> float | None:
    """The mean without the highest and lowest tenth. A median would hide a stall that comes every few steps."""
    ordered = sorted(values)
    cut = min(ceil(_TRIMMED_SHARE * len(ordered)), (len(ordered) - 1) // 2)
    return fmean(ordered[cut : len(ordered) - cut]) if ordered else None


def traced_steps(profile: Profile) -> Sequence[StepSplit]:
    return without_warm_up([step for step in profile.steps if step.seconds > 0], lambda step: step.seconds)


@lru_cache(maxsize=1)
def pace(job: Job) -> Pace:
    def rate(of: Callable[[Steps], Sequence[float]]) -> float | None:
        seconds_each = typical(_steady(job, lambda steps: _inverse(of(steps))))
        return 1 / seconds_each if seconds_each else None

    times = logged_times(job)
    traced = (step.seconds for trace in profiles(job) for step in traced_steps(trace) if step.step is not None)
    step_s = typical(times) or typical(traced)
    per_gpu, gpus = rate(lambda steps: steps.tokens_per_gpu_s), job.roster.world_size
    samples_per_s, length = rate(lambda steps: steps.samples_per_s), job.setting("seq_length")
    tokens_per_s = (
        rate(lambda steps: steps.tokens_per_s)
        or (per_gpu * gpus if per_gpu and gpus else None)
        or (samples_per_s * int(length.value) if samples_per_s and length else None)
    )
    pause_share = max(0.0, 1 - step_s / fmean(times)) if step_s and len(times) >= _FEWEST_FOR_PAUSES else None
    return Pace(step_s, tokens_per_s, samples_per_s, pause_share)


def logged_times(job: Job) -> list[float]:
    return _steady(job, lambda steps: steps.step_times_s)


def slowing(job: Job) -> tuple[Steps, float] | None:
    """A series with a quarter, or a last eighth, that is far slower than its first quarter; and by what factor."""
    for steps in latest_file(job, lambda steps: steps.step_times_s):
        # A batch that is ramped up makes longer steps at the same throughput.
        each_s = _inverse(steps.tokens_per_s or steps.tokens_per_gpu_s or steps.samples_per_s)
        samples = each_s if 2 * len(each_s) > len(steps.step_times_s) else steps.step_times_s
        times = without_warm_up(_plausible(samples)[1:], float)
        if (size := len(times) // 4) >= _FEWEST_IN_A_QUARTER:
            end = times[-max(size // 2, _FEWEST_IN_A_QUARTER) :]
            early, *later = (quantiles(its, n=4) for its in (*(times[n * size :][:size] for n in range(4)), end))
            if (slowest := max(later))[0] >= _SLOWED * early[2]:
                return steps, slowest[1] / early[1]
    return None


def latest_file(job: Job, samples: Callable[[Steps], Sequence[float]]) -> list[Steps]:
    """Another file repeats the same steps, or is another run's."""
    found = [steps for steps in job.course.steps or job.earlier.of(Steps) if samples(steps)]
    # A summary at the end of one rank's log must not hide the lines of another's.
    found = [steps for steps in found if len(samples(steps)) > 1] or found
    latest = max(reversed(found), key=lambda steps: job.timeline.span(steps.end).earliest, default=None)
    return [steps for steps in found if latest and steps.at.file == latest.at.file]


def _steady(job: Job, seconds: Callable[[Steps], Sequence[float]]) -> list[float]:
    """A log's first line always covers the start-up."""
    each = [_plausible(seconds(steps)) for steps in latest_file(job, seconds)]
    later = [sample for samples in each for sample in without_warm_up(samples[1:], float)]
    return later or [sample for samples in each for sample in samples]


def _plausible(seconds: Iterable[float]) -> list[float]:
    return [sample for sample in seconds if _PLAUSIBLE[0] < sample < _PLAUSIBLE[1]]


def _inverse(rates: Iterable[float]) -> list[float]:
    return [1 / rate for rate in rates if rate > 0]
