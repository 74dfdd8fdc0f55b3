"""`rankscope simulate`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rankscope.cli.diagnose import print_diagnosis
from rankscope.cli.options import Targets, parse_targets
from rankscope.cli.output import ReportFormat, fail
from rankscope.cli.simulated import Cluster, Gpus, Knobs, Markdown, Nodes, Out, Seed, evidence_of, simulation

if TYPE_CHECKING:
    from rankscope_schemas.simulation import Simulation


def _show_help(context: typer.Context, wanted: bool) -> None:
    """Typer's own help would have every command import the simulator, to list its choices."""
    if wanted:
        from rankscope_simulator.text import choices

        print(context.get_help(), *choices(), sep="\n", end="")
        raise typer.Exit


def simulate(
    scenario: Annotated[str, typer.Option(help="What goes wrong, if anything.")],
    gpus: Gpus = None,
    nodes: Nodes = None,
    seed: Seed = 0,
    cluster: Cluster = None,
    knobs: Knobs = None,
    markdown: Markdown = False,
    form: Annotated[ReportFormat, typer.Option("--format", help="How to print the report.")] = ReportFormat.TEXT,
    targets: Targets = None,
    out: Out = None,
    transfers: Annotated[
        str | None,
        typer.Option(
            metavar="COLLECTIVE",
            help="Run no job, but print the transfers of all_reduce, all_gather, reduce_scatter, broadcast or scatter.",
        ),
    ] = None,
    size_bytes: Annotated[
        int | None, typer.Option("--bytes", help="The buffer of --transfers.", show_default="the largest bucket")
    ] = None,
    _help: Annotated[
        bool, typer.Option("--help", is_eager=True, callback=_show_help, help="Show this message and exit.")
    ] = False,
) -> None:
    """Make up a job, write its files as the real tools would, and diagnose them.

    Exits 0 whatever the verdict, and 2 if the request is impossible.
    """
    if markdown and form not in (ReportFormat.TEXT, ReportFormat.MARKDOWN):
        fail(f"--markdown contradicts --format {form}")
    form = ReportFormat.MARKDOWN if markdown else form
    request = simulation(scenario, gpus, nodes, seed, cluster, knobs)
    if transfers is not None:
        if out or form not in (ReportFormat.TEXT, ReportFormat.JSON):
            fail("--transfers prints text or JSON, and writes no files")
        _print_transfers(request, transfers, size_bytes, form)
    elif size_bytes is not None:
        fail("--bytes goes with --transfers")
    else:
        parse_targets(targets)  # before anything is written
        with evidence_of(request, out) as folder:
            print_diagnosis([folder], form, targets)


def _print_transfers(request: "Simulation", collective: str, size_bytes: int | None, form: ReportFormat) -> None:
    from rankscope_simulator.errors import ImpossibleRequest
    from rankscope_simulator.text import transfer_table
    from rankscope_simulator.transfers import transfer_steps

    try:
        played = transfer_steps(request, collective, size_bytes)
    except ImpossibleRequest as error:
        fail(str(error))
    print(played.model_dump_json(indent=2) if form is ReportFormat.JSON else "\n".join(transfer_table(played)))
