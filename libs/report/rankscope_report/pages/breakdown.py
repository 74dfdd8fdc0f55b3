"""Where a step's time goes, as the run page and the comparison both draw it."""

from dataclasses import dataclass

from rankscope_catalog.metrics import METRICS, STEP_PARTS
from rankscope_report.figures import Part, step_parts
from rankscope_schemas.report import Metrics

_PARTS = (*STEP_PARTS, "other_s")
_SERIES = {METRICS[name].label: number for number, name in enumerate(_PARTS, 1)}


@dataclass(frozen=True)
class Breakdown:
    parts: list[tuple[Part, int]]  # each with the number of its colour; none if the evidence does not split the step
    total_s: float


def breakdown_of(metrics: Metrics) -> Breakdown:
    parts = [(part, _SERIES[part.label]) for part in step_parts(metrics)]
    return Breakdown(parts, sum(getattr(metrics, name) or 0 for name in _PARTS))
