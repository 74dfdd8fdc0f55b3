"""One metric from run to run, laid out for an SVG whose marks are links. Places are percentages of the plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from rankscope_catalog.metrics import METRICS, MetricMeaning
from rankscope_report.deltas import noise_band
from rankscope_report.pages.past_runs import JudgedRun

_TICKS = 4
_MARGIN = 0.08  # of the range, above and below
_LEAST_RANGE = 0.1  # of the greatest value, so that noise is not drawn as a trend


@dataclass(frozen=True)
class Band:
    top: float
    middle: float
    bottom: float


@dataclass(frozen=True)
class Slot:
    """One run's strip of the plot. `y` is None if the run did not measure the metric."""

    judged: JudgedRun
    left: float
    y: float | None
    band: Band | None
    text: str


@dataclass(frozen=True)
class Trend:
    meaning: MetricMeaning
    slots: list[Slot]  # oldest first
    width: float  # of a slot
    ticks: list[tuple[float, str]]


def trend(metric: str, runs: Sequence[JudgedRun]) -> Trend:
    """`runs` are newest first, and one at least measured the metric."""
    meaning, ordered = METRICS[metric], runs[::-1]
    values = [one.run.metrics.get(metric) for one in ordered]
    bands = [_band(metric, one) for one in ordered]
    drawn = [value for value in values if value is not None] + [edge for band in bands if band for edge in band]
    spread = max(drawn) - min(drawn)
    shown = max(spread, _LEAST_RANGE * abs(max(drawn))) or 1
    margin = (shown - spread) / 2 + _MARGIN * shown
    low, high = min(drawn) - margin, max(drawn) + margin

    def place(value: float) -> float:
        return round(100 * (high - value) / (high - low), 2)

    width = 100 / len(ordered)
    slots = [
        Slot(
            one,
            number * width,
            None if value is None else place(value),
            Band(*map(place, band)) if band else None,
            _describe(one, meaning, value, band),
        )
        for number, (one, value, band) in enumerate(zip(ordered, values, bands, strict=True))
    ]
    return Trend(meaning, slots, width, [(place(tick), meaning.show(tick)) for tick in _ticks(max(low, 0), high)])


def _band(metric: str, one: JudgedRun) -> tuple[float, float, float] | None:
    if not one.baseline or metric not in one.baseline.metrics:
        return None
    least, greatest = noise_band(metric, one.baseline.metrics, one.before)
    return greatest, one.baseline.metrics[metric], least


def _describe(
    one: JudgedRun, meaning: MetricMeaning, value: float | None, band: tuple[float, float, float] | None
) -> str:
    measured = "not measured" if value is None else meaning.show(value)
    against = f", against {meaning.show(band[2])} to {meaning.show(band[0])}" if band and value is not None else ""
    return f"{one.name}: {measured}{against}{'' if one.mark == 'run' else f' ({one.mark})'}"


def _ticks(low: float, high: float) -> list[float]:
    if high <= low:
        return []
    rough = (high - low) / _TICKS
    unit = 10.0 ** floor(log10(rough))
    step = min((unit * factor for factor in (1, 2, 5, 10)), key=lambda step: abs(log10(step / rough)))
    return [number * step for number in range(ceil(low / step), floor(high / step) + 1)]
