"""Runs side by side, each against the first."""

from collections.abc import Sequence
from dataclasses import dataclass

from rankscope_catalog.metrics import METRICS
from rankscope_report.comparison import MOST_COMPARED, compare
from rankscope_report.history_sheets import difference_row
from rankscope_report.outcomes import outcome_of, setup_of
from rankscope_report.outline import title_of
from rankscope_report.pages.breakdown import Breakdown, breakdown_of
from rankscope_report.pages.rendering import render
from rankscope_report.pages.site import Site
from rankscope_report.words import listing
from rankscope_schemas.history import Comparison, Delta, Difference, Outcome
from rankscope_schemas.report import Report
from rankscope_schemas.runs import Run


@dataclass(frozen=True)
class _Column:
    run: Run
    report: Report
    outcome: Outcome
    comparison: Comparison | None  # the first has none

    @property
    def name(self) -> str:
        return self.run.name or self.run.id

    @property
    def title(self) -> str:
        return title_of(self.report)

    @property
    def breakdown(self) -> Breakdown:
        return breakdown_of(self.report.metrics)

    def delta(self, metric: str) -> Delta | None:
        return next((one for one in self.comparison.deltas if one.metric == metric), None) if self.comparison else None

    def setting(self, row: Difference) -> tuple[str | None, Difference | None]:
        """What this run had, if its evidence says, and how that differs from the first run."""
        setup = setup_of(self.report.job)
        values = {
            "version": setup.versions.get(row.name),
            "variable": (setup.variables or {}).get(row.name),
            "transport": setup.transport,
            "hosts": listing(setup.hosts) or None,
        }
        found = self.comparison.differences if self.comparison else []
        return values[row.kind], next((one for one in found if (one.kind, one.name) == (row.kind, row.name)), None)


def compare_page(
    compared: Sequence[tuple[Run, Report]],
    site: Site,
    left_out: Sequence[tuple[str, Run | None]] = (),
    choices: Sequence[Run] = (),
) -> str:
    """`left_out` has the ids that were asked for and have no report, each with its run if there is one.

    `choices` are offered in a form, which only a server can answer.
    """
    columns = [
        _Column(
            run,
            report,
            outcome_of(run.id, report),
            compare(compared[0][0].id, compared[0][1], run.id, report) if number else None,
        )
        for number, (run, report) in enumerate(compared)
    ]
    ids = [column.run.id for column in columns]
    return render(
        "compare.html",
        site,
        columns=columns,
        ids=ids,
        left_out=left_out,
        choices=[run for run in choices if run.revision and run.id not in ids],
        metrics=[metric for metric in METRICS if any(metric in column.outcome.metrics for column in columns)],
        changes=_changes(columns),
        longest_step_s=max((column.breakdown.total_s for column in columns), default=0),
        MOST_COMPARED=MOST_COMPARED,
    )


def _changes(columns: Sequence[_Column]) -> list[tuple[str | None, Difference]]:
    """A label and an example for each thing that differs in any run."""
    found = (one for column in columns if column.comparison for one in column.comparison.differences)
    distinct = {(one.kind, one.name): one for one in found}
    kinds = ("version", "variable", "transport", "hosts")
    ordered = sorted(distinct.values(), key=lambda one: (kinds.index(one.kind), one.name))
    return [(difference_row(one)[0], one) for one in ordered]
