"""`rankscope compare` and `rankscope deltas`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rankscope.cli.output import note
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope.cli.reports import load_report
from rankscope.cli.sheets import Form, SheetFormat, print_sheet

if TYPE_CHECKING:
    from rankscope_schemas.history import Judgement

_EXIT_WORSE, _EXIT_UNDECIDED = 1, 3

FailOnRegression = Annotated[
    bool, typer.Option("--fail-on-regression", help="Exit 1 if the run is worse, and 3 if nothing could be compared.")
]


def compare(
    baseline: Annotated[str, typer.Argument(metavar="A", help="The baseline: a path, a saved report or a run's id.")],
    run: Annotated[str, typer.Argument(metavar="B", help="The run to judge, likewise.")],
    fail_on_regression: FailOnRegression = False,
    form: Form = SheetFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Compare two runs: verdicts, metrics and settings.

    B is worse if it is slower than A, or failed where A did not. Only a run's id needs a server.

    Examples:
      rankscope compare before/ after/
      rankscope compare main.json logs/ --fail-on-regression
    """
    from rankscope_report import comparison
    from rankscope_report.history_sheets import comparison_sheet

    result = comparison.compare(baseline, load_report(baseline, url), run, load_report(run, url))
    print_sheet(result, comparison_sheet, form)
    if fail_on_regression:
        _gate(result)


def deltas(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id. If it is pending, this waits.")],
    fail_on_regression: FailOnRegression = False,
    form: Form = SheetFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Compare a run with its workload's baseline.

    Example:
      rankscope deltas 90da355a45c7d5f3 --fail-on-regression
    """
    from rankscope_report.history_sheets import deltas_sheet

    with server(url) as api:
        result = api.deltas(run)
    print_sheet(result, deltas_sheet, form)
    if fail_on_regression:
        _gate(result)


def _gate(judgement: "Judgement") -> None:
    if judgement.status is None:
        note(f"cannot rule out a regression. {judgement.summary}")
        raise typer.Exit(_EXIT_UNDECIDED)
    if judgement.status == "worse":
        raise typer.Exit(_EXIT_WORSE)
