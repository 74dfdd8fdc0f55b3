"""`rankscope baseline`."""

from typing import Annotated

import typer

from rankscope.cli.output import fail
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope.cli.sheets import Form, SheetFormat, print_sheet

Simulated = Annotated[
    bool | None, typer.Option("--simulated/--real", help="Which kind of run.", show_default="real, if there are any")
]


def baseline(
    workload: Annotated[str, typer.Argument(help="As given to `submit --workload`.")],
    gpus: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The GPU count, or 0 for unknown.", show_default="the latest run's"),
    ] = None,
    simulated: Simulated = None,
    pin: Annotated[str | None, typer.Option(metavar="RUN", help="Make this run the baseline.")] = None,
    unpin: Annotated[bool, typer.Option("--unpin", help="Go back to the median of recent healthy runs.")] = False,
    form: Form = SheetFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Show a workload's baseline, or pin a run as it.

    The baseline is the median of recent healthy runs, unless a run is pinned. Each GPU count has its own.

    Examples:
      rankscope baseline llama
      rankscope baseline llama --pin 90da355a45c7d5f3
    """
    from rankscope_report.history_sheets import baseline_sheet

    if pin is not None and unpin:
        fail("give --pin or --unpin, not both")
    with server(url) as api:
        if pin is not None:
            view = api.pin(workload, pin, gpus=gpus, simulated=simulated)
        else:
            view = (api.unpin if unpin else api.baseline)(workload, gpus=gpus, simulated=simulated)
    print_sheet(view, baseline_sheet, form)
