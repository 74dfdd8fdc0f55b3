"""The page of a workload: one group's runs against their baseline, and the scaling over all its sizes."""

from collections.abc import Sequence

from rankscope_report.baseline import WINDOW
from rankscope_report.deltas import PACE_METRICS, noise_band
from rankscope_report.pages.past_runs import judge_runs
from rankscope_report.pages.queries import with_query
from rankscope_report.pages.rendering import render
from rankscope_report.pages.scaling_curve import scaling_curve
from rankscope_report.pages.site import Site
from rankscope_report.pages.trend import trend
from rankscope_schemas.history import BaselineHistory, PastRun
from rankscope_schemas.scaling import Scaling

MOST_RUNS = 1000
_MOST_TRENDS = 2
_STANDINGS = {
    "counted": "counts",
    "worse": "left out: slower",
    "drifted": "left out: slower than the best median",
    "not_healthy": "left out: not healthy",
    "unmeasured": "left out: no measure of speed",
}


def workload_page(
    history: BaselineHistory, scaling: Scaling, site: Site, earlier: Sequence[PastRun] = (), is_cut: bool = False
) -> str:
    """If the history `is_cut` short, `earlier` has the older runs that its baselines are made of, newest first."""
    runs = judge_runs(history, earlier)
    paces = [metric for metric in PACE_METRICS if any(metric in run.metrics for run in history.history)]
    paces = sorted(paces, key=lambda metric: metric != "step_time_s")[:_MOST_TRENDS]
    counting = [run for run in (*history.history, *earlier) if run.standing == "counted"]
    usual = history.baseline.metrics if history.baseline else {}
    return render(
        "workload.html",
        site,
        history=history,
        runs=runs,
        is_cut=is_cut,
        paces=paces,
        usual=[(pace, usual[pace], noise_band(pace, usual, counting[:WINDOW])) for pace in paces if pace in usual],
        trends=[trend(metric, runs) for metric in paces],
        scaling=scaling,
        curve=scaling_curve(scaling),
        with_query=with_query,
        STANDINGS=_STANDINGS,
        MOST_RUNS=MOST_RUNS,
    )
