"""What a server would make of these runs of one workload, had they come one after the other."""

from collections.abc import Sequence

from rankscope_report.baseline import Norm, baseline_of, describe_baseline
from rankscope_report.outcomes import outcome_of, setup_of
from rankscope_report.run_deltas import run_deltas
from rankscope_schemas.history import BaselineHistory, Group, PastRun, RunDeltas
from rankscope_schemas.report import Report
from rankscope_schemas.runs import Run


def history_of(group: Group, runs: Sequence[tuple[Run, Report]]) -> tuple[BaselineHistory, dict[str, RunDeltas]]:
    """`runs` are oldest first. Gives the history, and each run's deltas by its id."""
    setups = {run.id: setup_of(report.job) for run, report in runs}
    norm, past, deltas = Norm(), [], {}
    for run, report in runs:
        outcome = outcome_of(run.id, report)
        standing = norm.standing_of(outcome, report.job.slow)
        when = run.submitted_at
        past.append(PastRun(**dict(outcome), name=run.name, started_at=when, submitted_at=when, standing=standing))
        deltas[run.id] = run_deltas(past[-1], group, norm.runs, None, setups)
        if standing == "counted":
            norm = norm.counting(outcome)
    history = BaselineHistory(
        **dict(group),
        baseline=baseline_of(norm.runs, None),
        summary=describe_baseline(group, norm.runs, None),
        history=past[::-1],
        groups=[group],
    )
    return history, deltas
