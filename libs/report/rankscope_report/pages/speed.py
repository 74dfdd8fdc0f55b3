"""The panels of a run's speed: where the step goes, its time over the run, and the ranks side by side."""

from dataclasses import dataclass
from itertools import pairwise
from math import log10
from typing import Any

from rankscope_report.pages.breakdown import Breakdown, breakdown_of
from rankscope_report.pages.charts import Chart, label
from rankscope_report.words import brief_time, counted
from rankscope_schemas.picture.speed import RankBand, RankTimes, SpeedPicture, StepTimes
from rankscope_schemas.report import Report

_MEASURES = {
    "compute": "Compute time",
    "compute_and_host": "Compute and waiting for the host's code",
    "outside_collectives": "Time outside collectives",
}
_LOGARITHMIC_FROM = 10  # times the median; a first step that compiles would flatten all the others
_MOST_MARKERS = 60
_FEWEST_OF_A_FAILURE = 10  # the few steps of a log's tail say nothing of a crash
_MEDIAN_LINE = {"color": "var(--faint)", "width": 1, "dash": "dash"}


@dataclass(frozen=True)
class SpeedPanels:
    breakdown: Breakdown
    steps: Chart | None
    steps_note: str
    ranks: RankTimes | None
    ranks_note: str
    bands: Chart | None
    unmeasured: list[tuple[str, str]]  # what is not shown, and what would show it


def panels(report: Report, picture: SpeedPicture) -> SpeedPanels:
    breakdown, steps, ranks = breakdown_of(report.metrics), picture.steps, picture.ranks
    if steps and report.job.failed and len(steps.places) < _FEWEST_OF_A_FAILURE:
        steps = None
    lacking = [
        ("Step breakdown", "torch.profiler traces over 20 steps, or the framework's timers", not breakdown.parts),
        ("Step time", "a log with the time of each step, or with time stamps on its step lines", not steps),
        ("Rank skew", "traces or timers of every rank", not ranks and report.job.world_size != 1),
    ]
    return SpeedPanels(
        breakdown=breakdown,
        steps=_step_chart(steps) if steps else None,
        steps_note=_steps_note(steps) if steps else "",
        ranks=ranks,
        ranks_note=_ranks_note(ranks, report.job.world_size) if ranks else "",
        bands=_band_chart(ranks) if ranks and ranks.bands else None,
        unmeasured=[(what, f"collect {how}.") for what, how, lacks in lacking if lacks and not report.job.failed],
    )


def _steps_note(steps: StepTimes) -> str:
    source = "From the job's log" if steps.source == "log" else "From the traces, as the mean over ranks"
    if not steps.sampled:
        return source
    return f"{source}: a sample{' that keeps the slowest steps' if steps.keeps_slowest else ', which may miss a spike'}"


def _step_chart(steps: StepTimes) -> Chart:
    unit, factor = _unit(steps.median_s)
    noun, ends = "step" if steps.numbered else "sample", [steps.places[0], steps.places[-1]]
    slowest_s, slowest = max(zip(steps.seconds, steps.places, strict=True))
    is_logarithmic = slowest_s > _LOGARITHMIC_FROM * steps.median_s
    times = {
        "name": "step time",
        "x": steps.places,
        "y": [round(factor * seconds, 6) for seconds in steps.seconds],
        "mode": "lines+markers" if len(steps.places) <= _MOST_MARKERS else "lines",
        "line": {"color": "var(--series-1)", "width": 1.5},
        "marker": {"size": 4},
        "hovertemplate": f"{noun} %{{x:,}}: %{{y:,.4~r}} {unit}<extra></extra>",
    }
    traces = [times, _median(ends, factor, steps.median_s)]
    summary = (
        f"The median is {brief_time(steps.median_s)}, and the slowest {brief_time(slowest_s)}, at {noun} {slowest:,}."
    )
    if steps.checkpoints:
        traces.append(_checkpoints(steps.checkpoints))
        summary += f" Triangles mark {counted(len(steps.checkpoints), 'checkpoint')}."
    scale: dict[str, Any] = {"range": [0, 1.15 * factor * slowest_s]}
    if is_logarithmic:
        low, high = log10(factor * min(steps.seconds) / 2), log10(1.3 * factor * slowest_s)
        scale = {"type": "log", "range": [low, high], "dtick": "D2" if high - low < 2.5 else 1}
    layout = {
        "xaxis": _counting_axis("step" if steps.numbered else "samples, in the order of the log", *ends),
        "yaxis": {"ticksuffix": f" {unit}", "fixedrange": True, "tickformat": ",~r", **scale},
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        "hovermode": "closest",
    }
    return Chart(summary + " The scale is logarithmic." * is_logarithmic, traces, layout)


def _checkpoints(steps: list[int]) -> dict[str, Any]:
    return {
        "name": "checkpoint",
        "x": steps,
        "y": [0.04] * len(steps),
        "yaxis": "y2",
        "mode": "markers",
        "marker": {"symbol": "triangle-up", "size": 9, "color": "var(--series-4)"},
        "hovertemplate": "checkpoint at step %{x:,}<extra></extra>",
    }


def _ranks_note(ranks: RankTimes, world_size: int | None) -> str:
    whose = counted(ranks.measured, "rank")
    if world_size and world_size > ranks.measured:
        whose = f"{ranks.measured:,} of {world_size:,} ranks"
    stages = f", in {ranks.stages} pipeline stages" if ranks.stages > 1 else ""
    return f"{_MEASURES[ranks.measure]} {'over the run' if ranks.whole_run else 'in a step'}, of {whose}{stages}"


def _band_chart(ranks: RankTimes) -> Chart:
    unit, factor = _unit(ranks.median_s)
    ends = [ranks.bands[0].first, ranks.bands[-1].last]
    width = 0.8 * min(after.first - band.first for band, after in pairwise(ranks.bands))

    def bars(name: str, bands: list[RankBand], marker: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "bar",
            "name": name,
            "x": [band.first for band in bands],
            "y": [round(factor * band.slowest.seconds, 6) for band in bands],
            "width": width,
            "hovertext": [label(_band_in_words(band)) for band in bands],
            "hoverinfo": "text",
            "marker": marker,
        }

    is_banded = ranks.measured > len(ranks.bands)
    others = [band for band in ranks.bands if not band.has_culprit]
    traces = [bars("slowest of its band" if is_banded else "rank", others, {"color": "var(--series-1)"})]
    if blamed := [band for band in ranks.bands if band.has_culprit]:
        culprits = bars("culprit", blamed, {"color": "var(--bad)"})
        cross = {"symbol": "x", "size": 11, "color": "var(--text)", "line": {"color": "var(--panel)", "width": 1}}
        crosses = culprits | {"type": "scatter", "mode": "markers", "marker": cross}
        traces += [culprits | {"showlegend": False}, crosses]
    traces.append(_median(ends, factor, ranks.median_s))
    fastest_s = min(band.fastest_s for band in ranks.bands)
    slowest = max((band.slowest for band in ranks.bands), key=lambda one: one.seconds)
    summary = f"From {brief_time(fastest_s)} to {brief_time(slowest.seconds)}, on rank {slowest.rank}."
    layout = {
        "barmode": "overlay",
        "xaxis": _counting_axis("rank", *ends),
        "yaxis": {"ticksuffix": f" {unit}", "fixedrange": True, "range": [0, 1.15 * factor * slowest.seconds]},
    }
    return Chart(summary + " Each bar is the slowest of a band of ranks." * is_banded, traces, layout, 200)


def _band_in_words(band: RankBand) -> str:
    one = band.slowest
    text = f"rank {one.rank}{f' on {one.host}' if one.host else ''}: {brief_time(one.seconds)}"
    return text if band.first == band.last else f"{text}, the slowest of ranks {band.first}-{band.last}"


def _median(ends: list[int], factor: int, seconds: float) -> dict[str, Any]:
    name, heights = f"median {brief_time(seconds)}", [factor * seconds] * 2
    return {"name": name, "x": ends, "y": heights, "mode": "lines", "line": _MEDIAN_LINE, "hoverinfo": "skip"}


def _counting_axis(title: str, first: int, last: int) -> dict[str, Any]:
    whole_numbers = {"dtick": 1} if last - first < 10 else {}
    return {"title": {"text": title}, "showgrid": False, "tickformat": "d", **whole_numbers}


def _unit(seconds: float) -> tuple[str, int]:
    return ("ms", 1000) if seconds < 1 else ("s", 1)
