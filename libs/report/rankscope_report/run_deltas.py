"""A run against its group's baseline."""

from collections.abc import Mapping, Sequence

from rankscope_report.baseline import baseline_of, describe_baseline
from rankscope_report.comparison import conclude
from rankscope_report.deltas import find_deltas
from rankscope_report.differences import find_differences
from rankscope_schemas.history import Group, Outcome, PastRun, RunDeltas, Setup


def run_deltas(
    run: PastRun, group: Group, recent: Sequence[Outcome], pinned: Outcome | None, setups: Mapping[str, Setup]
) -> RunDeltas:
    """`recent` are the runs before it that count, newest first. `setups` are by a run's id."""
    baseline = baseline_of(recent, pinned)
    described = describe_baseline(group, recent, pinned, earlier=True)
    if not baseline:
        return RunDeltas(run_id=run.run_id, group=group, summary=described)

    deltas = find_deltas(baseline.metrics, run.metrics, recent)
    status, summary = conclude(run, deltas, baseline_failed=bool(pinned and pinned.failed))
    if run.standing == "drifted" and not pinned:
        described += " The workload has drifted from its best pace, so this run stays out of later baselines."
    own, *others = (setups.get(one, Setup()) for one in (run.run_id, *baseline.run_ids))
    return RunDeltas(
        run_id=run.run_id,
        group=group,
        baseline=baseline,
        status=status,
        summary=f"{summary} {described}",
        deltas=deltas,
        differences=find_differences(others, own),
    )
