"""Speed-up over the number of GPUs, between the ideal and the target."""

from typing import Any

from rankscope_report.pages.charts import Chart
from rankscope_report.words import counted
from rankscope_schemas.scaling import Scaling, ScalingPoint


def scaling_curve(scaling: Scaling) -> Chart | None:
    points = [point for point in scaling.points if point.speedup is not None]
    if len(points) < 2:
        return None
    sizes = [point.gpus for point in points]
    ideal = [gpus / sizes[0] for gpus in sizes]

    def line(name: str, share: float, dash: str, colour: str) -> dict[str, Any]:
        style = {"dash": dash, "color": f"var({colour})", "width": 1.5}
        speedups = [share * speedup for speedup in ideal]
        return {"name": name, "x": sizes, "y": speedups, "mode": "lines", "line": style, "hoverinfo": "skip"}

    missed = [point.status == "missed" for point in points]
    measured = {
        "name": "simulated" if scaling.simulated else "measured",
        "x": sizes,
        "y": [point.speedup for point in points],
        "mode": "lines+markers",
        "line": {"color": "var(--series-1)", "width": 2},
        "marker": {
            "symbol": ["triangle-up" if under else "circle" for under in missed],
            "color": ["var(--warn)" if under else "var(--series-1)" for under in missed],
            "size": [12 if under else 8 for under in missed],
            "opacity": 1,
            "line": {"width": 0},
        },
        "hovertext": list(map(_describe, points)),
        "hoverinfo": "text",
    }
    target = f"{scaling.target:.0%} of ideal"
    return Chart(
        f"Speed-up against {counted(sizes[0], 'GPU')}, on logarithmic axes. A triangle is under the target.",
        [line("ideal", 1, "dot", "--faint"), line(target, scaling.target, "dash", "--series-2"), measured],
        {
            "xaxis": {"type": "log", "tickvals": sizes, "tickformat": ",d", "title": {"text": "GPUs"}},
            "yaxis": {"type": "log", "tickvals": ideal, "tickformat": ",.4~r", "title": {"text": "speed-up"}},
            "dragmode": False,
        },
        height_px=280,
    )


def _describe(point: ScalingPoint) -> str:
    return f"{counted(point.gpus, 'GPU')}: {point.speedup:,.2f} times as fast, {point.efficiency:.1%} of ideal"
