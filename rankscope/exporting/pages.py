"""Every file of an export, as text by its path."""

from collections.abc import Iterator
from dataclasses import replace

from rankscope.exporting.exhibits import HEALTHY, WORKLOAD, Exhibit, Exhibits
from rankscope.exporting.history import history_of
from rankscope.exporting.static_site import INDEX, WORKLOAD_PAGE, StaticSite, report_file, run_file
from rankscope_report.incident import incident_report, with_deltas
from rankscope_report.outcomes import outcome_of
from rankscope_report.pages.assets import MEDIA_TYPES, asset
from rankscope_report.pages.compare import compare_page
from rankscope_report.pages.excerpt import excerpt_page
from rankscope_report.pages.rendering import render
from rankscope_report.pages.run import run_page
from rankscope_report.pages.site import Site
from rankscope_report.pages.workload import workload_page
from rankscope_report.scaling import scale
from rankscope_schemas.history import Group, RunDeltas
from rankscope_schemas.scaling import Scaling

_OVERVIEW = "compare/index.html"


def files_of(exhibits: Exhibits) -> Iterator[tuple[str, str]]:
    scenarios = {one.run.id: (one.run, one.view.report) for one in exhibits.scenarios}
    group = Group(workload=WORKLOAD, gpus=exhibits.scenarios[0].view.report.job.world_size, simulated=True)
    history, deltas = history_of(group, [*exhibits.earlier, *scenarios.values()])
    shown = [*exhibits.jobs, *exhibits.scenarios]
    comparisons = _comparison_files(list(scenarios))
    site = StaticSite(group, list(scenarios), {one.run.id: _evidence_files(one) for one in shown}, comparisons)

    for name in MEDIA_TYPES:
        yield f"static/{name}", asset(name).text
    jobs, simulated = ([one.run for one in some] for some in (exhibits.jobs, exhibits.scenarios))
    yield INDEX, render("export/index.html", site, jobs=jobs, scenarios=simulated, group=group)
    yield WORKLOAD_PAGE, workload_page(history, _scaling(exhibits), site)
    for run_ids, file in comparisons.items():
        yield file, compare_page([scenarios[run_id] for run_id in run_ids or scenarios], site.seen_from(file))
    for one in shown:
        yield from _files_of_run(one, deltas.get(one.run.id), site)


def _comparison_files(scenarios: list[str]) -> dict[tuple[str, ...], str]:
    pairs: dict[tuple[str, ...], str] = {
        (HEALTHY, name): f"compare/{name}.html" for name in scenarios if name != HEALTHY
    }
    return {(): _OVERVIEW, **pairs} if pairs else {}


def _evidence_files(exhibit: Exhibit) -> dict[tuple[str, int], str]:
    """Numbered, since a log's name could be anything."""
    places = enumerate(sorted(exhibit.places), 1)
    return {place: f"runs/{exhibit.run.id}/evidence-{number}.html" for number, place in places}


def _scaling(exhibits: Exhibits) -> Scaling:
    """The slow scenarios all have one size, and would look like a dip there."""
    healthy = exhibits.scenarios[0]
    runs = [(healthy.run, healthy.view.report), *exhibits.earlier, *exhibits.other_sizes]
    scaling = scale([outcome_of(run.id, report) for run, report in runs])
    summary = f"{scaling.summary} Only the healthy runs are counted."
    return scaling.model_copy(update={"workload": WORKLOAD, "summary": summary})


def _files_of_run(exhibit: Exhibit, deltas: RunDeltas | None, site: StaticSite) -> Iterator[tuple[str, str]]:
    run, view = exhibit.run, replace(exhibit.view, deltas=deltas)
    page = run_page(view, site.seen_from(run_file(run.id)))
    yield run_file(run.id), page
    for place, file in site.evidence_files[run.id].items():
        if file in page:  # or else lines of a log would be published that nothing leads to
            yield file, excerpt_page(exhibit.places[place], run, site.seen_from(file))

    markdown = incident_report(view.report)
    yield report_file(run.id, "markdown"), with_deltas(markdown, deltas) if deltas else markdown
    yield report_file(run.id, "json"), view.report.model_dump_json(indent=2) + "\n"
    yield report_file(run.id, "html"), run_page(view, _Download())


class _Download(Site):
    def tells_time(self) -> bool:
        return False
