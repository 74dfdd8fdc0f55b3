"""`rankscope scaling`."""

import os
from typing import Annotated, Literal

import typer

from rankscope.cli.baseline import Simulated
from rankscope.cli.options import parse_targets
from rankscope.cli.output import fail, note
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope.cli.reports import load_report
from rankscope.cli.sheets import Form, SheetFormat, print_sheet

_METRIC = "scaling_efficiency"
_ASSUME_HELP = "For runs with no throughput: a step holds the same work for each GPU (weak), or in all (strong)."


def scaling(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="WORKLOAD | PATH...", help="A server's workload; or two or more paths, saved reports or run ids."
        ),
    ],
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            metavar="SHARE",
            envvar="RANKSCOPE_TARGETS",
            help="The least efficiency, as 0.8 or 80%.",
            show_default="70%",
        ),
    ] = None,
    assume: Annotated[Literal["weak", "strong"] | None, typer.Option(help=_ASSUME_HELP)] = None,
    simulated: Simulated = None,
    form: Form = SheetFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Show throughput and efficiency at each GPU count.

    It also says what holds the workload back. Only a workload or a run's id needs a server.

    Examples:
      rankscope scaling gpus8/ gpus32/ gpus128/
      rankscope scaling llama --target 0.8
    """
    from rankscope_report.history_sheets import scaling_sheet
    from rankscope_report.outcomes import outcome_of
    from rankscope_report.scaling import DEFAULT_TARGET, scale

    # The other commands' METRIC=VALUE works too, since RANKSCOPE_TARGETS serves them all.
    named = [given if "=" in given else f"{_METRIC}={given}" for given in targets or ()]
    target = parse_targets(named).get(_METRIC, DEFAULT_TARGET)
    if len(runs) == 1:
        if os.path.lexists(runs[0]):
            note(f"{runs[0]} is taken for a workload's name; to read files, give a path for each run")
        with server(url) as api:
            result = api.scaling(runs[0], target=target, assume=assume, simulated=simulated)
    elif simulated is not None:
        fail("--simulated and --real choose among a workload's runs, and not among paths")
    else:
        result = scale([outcome_of(given, load_report(given, url)) for given in reversed(runs)], target, assume)
    print_sheet(result, scaling_sheet, form)
