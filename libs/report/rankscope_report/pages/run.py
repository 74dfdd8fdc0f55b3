"""The page of one run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rankscope_catalog.metrics import METRICS
from rankscope_report import advice
from rankscope_report.impact import impact
from rankscope_report.outline import outline
from rankscope_report.pages import course, speed, topology
from rankscope_report.pages.baseline_panel import baseline_panel
from rankscope_report.pages.rendering import render
from rankscope_report.pages.site import Site
from rankscope_schemas.excerpt import Excerpt
from rankscope_schemas.history import RunDeltas
from rankscope_schemas.picture import Picture
from rankscope_schemas.report import Input, Report, Target
from rankscope_schemas.runs import Run

CONTEXT_LINES = 10  # on either side of a quoted line
_MOST_FILES = 200  # in each state; the JSON has them all


@dataclass(frozen=True)
class RunView:
    """Offline there is no `run`, and no baseline to give `deltas`."""

    report: Report
    picture: Picture = field(default_factory=Picture)
    run: Run | None = None
    deltas: RunDeltas | None = None
    excerpts: Mapping[tuple[str, int], Excerpt] = field(default_factory=dict)  # by file and line, to open in place


def run_page(view: RunView, site: Site) -> str:
    report, picture = view.report, view.picture
    outlined, targets = outline(report), _targets(report)
    return render(
        "run.html",
        site,
        run=view.run,
        report=report,
        deltas=view.deltas,
        excerpts=view.excerpts,
        baseline_panel=view.deltas and baseline_panel(report, view.deltas, site),
        outline=outlined,
        targets=targets,
        figures=_not_in(targets, outlined.figures),
        impact=impact(report),
        advice=advice,
        picture=picture,
        files=_files(report.inputs),
        course=course.panels(report, picture.course),
        speed=speed.panels(report, picture.speed),
        topology=topology.panels(report, picture.topology),
    )


def _targets(report: Report) -> list[Target]:
    """Those that a failed run met are no comfort."""
    statuses = ("missed",) if report.job.failed else ("met", "missed")
    return [target for target in report.health.targets if target.status in statuses]


def _not_in(targets: list[Target], figures: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A figure stays if it says more than its target's row does, such as what the restarts cost."""
    rows = {
        (METRICS[one.metric].label, METRICS[one.metric].show(one.value)) for one in targets if one.value is not None
    }
    return [(label, text) for label, text in figures if (label, text.partition(" (")[0]) not in rows]


def _files(inputs: list[Input]) -> list[tuple[str, list[Input], int]]:
    """A heading, the files shown under it, and how many there are."""
    headings = {"failed": "Could not be read", "unrecognised": "Not recognised", "read": "Read"}
    groups = ((heading, [one for one in inputs if one.state == state]) for state, heading in headings.items())
    return [(heading, found[:_MOST_FILES], len(found)) for heading, found in groups if found]
