"""Tells a change in a metric from noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isclose
from statistics import median_low

from rankscope_catalog.metrics import METRICS, STEP_PARTS
from rankscope_report.outcomes import values_of
from rankscope_schemas.history import Delta, Outcome, Status

THROUGHPUTS = ("tokens_per_s", "samples_per_s")
# The first of these that both sides measured says which is faster. Throughput leads, since a larger batch makes a
# longer step and no slower a job. The last two are all that a benchmark of the fabric has.
PACE_METRICS = (*THROUGHPUTS, "step_time_s", "bus_bandwidth_gbytes_s", "all_reduce_p50_s")

_SAME_WORK = 0.03  # a throughput times a step time is the batch, give or take how each was averaged

_MAD_TO_SIGMA = 1.4826  # for a normal distribution
_MOST_SIGMA_PER_MOVE = 1.5  # pure noise gives 1.05 of the median move from run to run; far more is a trend
_SIGMAS = 3.5  # the customary limit for an outlier by the median and the MAD
# With fewer runs both the median and the spread are rough, so the margins are wider.
ENOUGH_RUNS, _WIDER_FOR_FEW = 5, 1.5


@dataclass(frozen=True, slots=True)
class _Floor:
    """The least difference that counts, however quiet the history: the largest of these three."""

    relative: float = 0
    absolute: float = 0
    of_step: float = 0


_FLOORS = {
    # Healthy runs of one job differ by a percent or two, and a loss of 10% must show even against a single run.
    **dict.fromkeys((*THROUGHPUTS, "step_time_s"), _Floor(relative=0.05)),
    # A part that doubles matters only if the step would feel it.
    **dict.fromkeys((*STEP_PARTS, "other_s"), _Floor(relative=0.1, of_step=0.03)),
    # Sampled about once a second, and so rough.
    **dict.fromkeys(("gpu_utilisation", "scaling_efficiency"), _Floor(absolute=0.05)),
    # Other jobs share the fabric, and a collective's time includes the wait for its last rank.
    **dict.fromkeys(("bus_bandwidth_gbytes_s", "bus_efficiency"), _Floor(relative=0.2)),
    "all_reduce_p50_s": _Floor(relative=0.2, absolute=1e-4),
    # A tail rests on a handful of samples.
    "all_reduce_p95_s": _Floor(relative=1, absolute=1e-3),
    # A sound fabric retries now and then; a troubled one does so by the thousand.
    "retries": _Floor(relative=2, absolute=100),
    # The slowest of many ranks is always a few percent behind.
    "rank_skew": _Floor(relative=0.5, absolute=0.05),
    # One evaluation more or less moves it.
    "pause_share": _Floor(relative=0.5, absolute=0.1),
    "restarts": _Floor(),
    "restart_cost_s": _Floor(relative=0.5, absolute=60),
}
_OTHER_FLOOR = _Floor(relative=0.1)


def find_deltas(baseline: Mapping[str, float], metrics: Mapping[str, float], past: Sequence[Outcome]) -> list[Delta]:
    """One for each metric that both sides measured. `past` shows how far each wanders by itself."""
    step_s = _step_of(baseline)
    shared = (metric for metric in METRICS if metric in baseline and metric in metrics)
    return [_delta(metric, baseline[metric], metrics[metric], values_of(metric, past), step_s) for metric in shared]


def pace_of(deltas: Sequence[Delta]) -> Delta | None:
    """The delta that decides whether the run as a whole is faster or slower."""
    by_metric = {delta.metric: delta for delta in deltas}
    pace = next((by_metric[metric] for metric in PACE_METRICS if metric in by_metric), None)
    step = by_metric.get("step_time_s")
    if pace and step and pace.status == "same" != step.status:
        # With the same work in a step the two tell one story, and only the margin of one was crossed.
        is_same_work = isclose(pace.value * step.value, pace.baseline * step.baseline, rel_tol=_SAME_WORK)
        return step if is_same_work else pace
    return pace


def noise_band(metric: str, baseline: Mapping[str, float], past: Sequence[Outcome]) -> tuple[float, float]:
    """The least and the greatest value that `find_deltas` calls `same`."""
    middle = baseline[metric]
    relative, absolute = _margins(metric, values_of(metric, past), _step_of(baseline))
    return max(0, min(middle / (1 + relative), middle - absolute)), middle + max(relative * middle, absolute)


def _step_of(metrics: Mapping[str, float]) -> float:
    return metrics.get("step_time_s") or sum(metrics.get(part, 0) for part in STEP_PARTS)


def _margins(metric: str, past: Sequence[float], step_s: float) -> tuple[float, float]:
    """A change must pass both: a fraction, and an amount in the metric's unit."""
    floor, width = _FLOORS.get(metric, _OTHER_FLOOR), _WIDER_FOR_FEW if len(past) < ENOUGH_RUNS else 1
    return floor.relative * width, max(floor.absolute, floor.of_step * step_s, _SIGMAS * _sigma(past)) * width


def _delta(metric: str, baseline: float, value: float, past: Sequence[float], step_s: float) -> Delta:
    relative, absolute = _margins(metric, past, step_s)
    # Of the smaller side, so that a time and its rate, or A against B and B against A, always agree.
    noise = max(relative * min(baseline, value), absolute)
    status: Status = "same"
    if abs(value - baseline) > noise:
        status = "better" if (value > baseline) == (METRICS[metric].better == "higher") else "worse"
    change = round(value / baseline - 1, 6) if baseline else None
    return Delta(metric=metric, baseline=baseline, value=value, change=change, status=status, noise=noise)


def _sigma(values: Sequence[float]) -> float:
    """Of values in the order of their runs. Neither a drift, nor a speed-up half way through, is taken for noise."""
    if len(values) < 2:
        return 0
    middle = median_low(values)
    deviation = median_low(abs(value - middle) for value in values)
    move = median_low(abs(one - other) for one, other in pairwise(values))
    return min(_MAD_TO_SIGMA * deviation, _MOST_SIGMA_PER_MOVE * move)
