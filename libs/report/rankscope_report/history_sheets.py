"""Comparisons, deltas, baselines and scaling, laid out to be read."""

from collections.abc import Mapping

from rankscope_catalog.metrics import METRICS
from rankscope_report.baseline import describe_group
from rankscope_report.deltas import PACE_METRICS
from rankscope_report.sheet import Row, Sheet, Table
from rankscope_report.words import counted
from rankscope_schemas.history import BaselineHistory, Comparison, Delta, Difference, Judgement, RunDeltas
from rankscope_schemas.scaling import Scaling

_UNDECIDED = "not compared"


def comparison_sheet(comparison: Comparison) -> Sheet:
    sides = {"baseline": comparison.baseline, "run": comparison.run}
    rows = [[side, _count(run.gpus), run.cause, run.run_id] for side, run in sides.items()]
    return Sheet(
        f"{comparison.status or _UNDECIDED}: {comparison.run.run_id} against {comparison.baseline.run_id}",
        comparison.summary,
        [Table(("side", "GPUs", "verdict", "from"), rows), *_judgement_tables(comparison)],
        [f"{side}: {run.verdict.summary}" for side, run in sides.items()],
    )


def deltas_sheet(deltas: RunDeltas) -> Sheet:
    headline = f"{deltas.status or _UNDECIDED}: run {deltas.run_id} against its baseline"
    return Sheet(headline, deltas.summary, _judgement_tables(deltas))


def baseline_sheet(view: BaselineHistory) -> Sheet:
    metrics, used = (view.baseline.metrics, view.baseline.run_ids) if view.baseline else ({}, [])
    role = "pinned" if view.baseline and view.baseline.run_id else "in the baseline"
    paces = [metric for metric in PACE_METRICS if any(metric in run.metrics for run in view.history)]
    paces = sorted(paces, key=lambda metric: metric != "step_time_s")[:2]
    runs = [
        [
            *(run.run_id, f"{run.started_at:%Y-%m-%d %H:%M}", run.name, run.cause),
            *(_shown(metric, run.metrics) for metric in paces),
            role if run.run_id in used else run.standing.replace("_", " "),
        ]
        for run in view.history
    ]
    pins = [[pin.run_id, f"{pin.time:%Y-%m-%d %H:%M}", "pinned" if pin.pinned else "unpinned"] for pin in view.pins]
    return Sheet(
        describe_group(view) if view.groups else view.workload,
        view.summary,
        [
            Table(("metric", "baseline"), [[METRICS[metric].label, _shown(metric, metrics)] for metric in metrics]),
            Table(("run", "started", "name", "verdict", *(METRICS[pace].label for pace in paces), "standing"), runs),
            Table(("run", "time (UTC)", "was"), pins),
        ],
        [f"There are also runs of {describe_group(group)}." for group in view.groups if group.key != view.key],
    )


def scaling_sheet(scaling: Scaling) -> Sheet:
    throughput = METRICS[scaling.throughput_metric or "tokens_per_s"]
    rows = [
        [
            *(_count(point.gpus), _count(len(point.run_ids))),
            None if point.step_time_s is None else METRICS["step_time_s"].show(point.step_time_s),
            None if point.throughput is None else throughput.show(point.throughput),
            None if point.speedup is None else f"{point.speedup:,.2f}",
            None if point.efficiency is None else f"{point.efficiency:.1%}",
            point.status,
            point.subsystem and point.subsystem.replace("_", " "),
        ]
        for point in scaling.points
    ]
    headings = ("GPUs", "runs", "step time", throughput.label, "speed-up", "efficiency", "target", "responsible")
    subject = f" of {scaling.workload}" if scaling.workload else ""
    return Sheet(
        f"Scaling{subject}{' (simulated)' if scaling.simulated else ''}",
        scaling.summary,
        [Table(headings, rows)],
        [f"{counted(point.gpus, 'GPU')}: {point.reason}" for point in scaling.points if point.reason],
    )


def _judgement_tables(judgement: Judgement) -> list[Table]:
    return [
        Table(("metric", "baseline", "run", "change", "status"), list(map(_delta_row, judgement.deltas))),
        Table(("what differs", "baseline", "run"), list(map(difference_row, judgement.differences))),
    ]


def _delta_row(delta: Delta) -> Row:
    meaning = METRICS[delta.metric]
    change = None if delta.change is None else f"{delta.change:+.1%}"
    return [meaning.label, meaning.show(delta.baseline), meaning.show(delta.value), change, delta.status]


def difference_row(difference: Difference) -> Row:
    name = f"{difference.name} version" if difference.kind == "version" else difference.name
    absent = "not logged" if difference.kind == "variable" else None
    return [name, difference.baseline or absent, difference.value or absent]


def _shown(metric: str, metrics: Mapping[str, float]) -> str | None:
    return METRICS[metric].show(metrics[metric]) if metric in metrics else None


def _count(count: int | None) -> str | None:
    return None if count is None else f"{count:,}"
