"""The list of runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rankscope_report.pages.rendering import render
from rankscope_report.pages.site import Site
from rankscope_schemas.runs import Run

FILTERS = {"workload": "Workload", "cause": "Cause", "host": "Host", "job_id": "Job id", "since": "Since"}
# What an empty list offers: a hard fault with a culprit, a cascade, and steps to take.
_EXAMPLE = {"name": "Simulated example", "workload": "example", "scenario": "gpu_lost", "gpus": 64, "seed": 1}


@dataclass(frozen=True)
class Search:
    """`filters` are as they were typed. `mistakes` says what is wrong with one, or with the cursor, by its name."""

    filters: Mapping[str, str] = field(default_factory=dict)
    mistakes: Mapping[str, str] = field(default_factory=dict)
    cursor: str | None = None
    next_cursor: str | None = None


@dataclass(frozen=True)
class SimulatorMenu:
    """What may be simulated: each a description by name. A knob's name ends in its default, as in `prefetch=2`."""

    scenarios: Mapping[str, str]
    clusters: Mapping[str, str]
    knobs: Mapping[str, str]


def runs_page(runs: Sequence[Run], site: Site, search: Search | None = None, menu: SimulatorMenu | None = None) -> str:
    """In the order given. A site with no API gets the table alone: no forms, and no live updates."""
    return render("runs.html", site, runs=runs, search=search or Search(), menu=menu, FILTERS=FILTERS, EXAMPLE=_EXAMPLE)
