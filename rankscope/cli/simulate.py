"""`rankscope simulate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankscope.cli.diagnosing import print_diagnosis
from rankscope.cli.help import Command
from rankscope.cli.options import Targets, parse_targets
from rankscope.cli.output import ReportFormat, fail
from rankscope.cli.simulated import Cluster, Gpus, Knobs, Markdown, Nodes, Out, Seed, evidence_of, simulation

if TYPE_CHECKING:
    from rankscope_schemas.simulation import Simulation


class CommandWithChoices(Command):
    """Ends its help with the simulator's choices, which no other command should pay to import."""

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        from rankscope_simulator.text import choices

        formatter.write("\n".join(["", *choices()]))


def simulate(
    scenario: Annotated[str, typer.Option(help="What goes wrong, if anything. They are listed below.")],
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
        int | None,
        typer.Option(
            "--bytes", metavar="N", help="The size of the buffer for --transfers.", show_default="the largest bucket"
        ),
    ] = None,
) -> None:
    """Make up a job, and diagnose its files.

    The files are as the real tools would write them, and --out keeps them.

    Examples:
      rankscope simulate --scenario straggler --gpus 64 --seed 3
      rankscope simulate --scenario storage_io --set warm_cache=true --out run/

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
        wanted = parse_targets(targets)  # before anything is written
        with evidence_of(request, out) as folder:
            print_diagnosis([folder], form, targets=wanted)


def _print_transfers(request: "Simulation", collective: str, size_bytes: int | None, form: ReportFormat) -> None:
    from rankscope_simulator.errors import ImpossibleRequest
    from rankscope_simulator.text import transfer_table
    from rankscope_simulator.transfers import transfer_steps

    try:
        played = transfer_steps(request, collective, size_bytes)
    except ImpossibleRequest as error:
        fail(str(error))
    print(played.model_dump_json(indent=2) if form is ReportFormat.JSON else "\n".join(transfer_table(played)))
