"""A group's runs, each against the baseline that its own deltas use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rankscope_report.baseline import WINDOW, baseline_of
from rankscope_report.comparison import conclude
from rankscope_report.deltas import find_deltas, pace_of
from rankscope_schemas.history import Baseline, BaselineHistory, Delta, PastRun, Status


@dataclass(frozen=True)
class JudgedRun:
    run: PastRun
    before: Sequence[PastRun]  # those that count, which give the noise
    baseline: Baseline | None
    status: Status | None
    pace: Delta | None

    @property
    def name(self) -> str:
        return self.run.name or self.run.run_id

    @property
    def is_pinned(self) -> bool:
        return bool(self.baseline and self.baseline.run_id == self.run.run_id)

    @property
    def mark(self) -> Literal["pinned", "failed", "worse", "run"]:
        if self.is_pinned:
            return "pinned"
        return "failed" if self.run.failed else "worse" if self.status == "worse" else "run"


def judge_runs(history: BaselineHistory, earlier: Sequence[PastRun]) -> list[JudgedRun]:
    """Newest first."""
    known = [*history.history, *earlier]
    pinned = next((run for run in known if history.baseline and run.run_id == history.baseline.run_id), None)
    recent = [run for run in earlier if run.standing == "counted"][:WINDOW]
    judged = []
    for run in reversed(history.history):
        baseline = baseline_of(recent, pinned)
        deltas = find_deltas(baseline.metrics, run.metrics, recent) if baseline else []
        status = conclude(run, deltas, bool(pinned and pinned.failed))[0] if baseline else None
        judged.append(JudgedRun(run, recent, baseline, status, pace_of(deltas)))
        if run.standing == "counted":
            recent = [run, *recent][:WINDOW]
    return judged[::-1]
