"""`rankscope simulate`."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankscope.cli.options import Targets, parse_pairs, parse_targets
from rankscope.cli.output import ReportFormat, fail, print_report
from rankscope.cli.progress import reading_progress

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
    gpus: Annotated[int | None, typer.Option(help="In all.", show_default="the cluster's own size")] = None,
    nodes: Annotated[int | None, typer.Option(show_default="the fewest that will do")] = None,
    seed: Annotated[int, typer.Option(help="Sets the noise, and which rank is at fault.")] = 0,
    cluster: Annotated[
        str | None, typer.Option(metavar="PRESET|FILE", help="A preset, or a YAML file.", show_default="infiniband")
    ] = None,
    knobs: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Turn a knob. May be repeated.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Short for --format markdown.")] = False,
    form: Annotated[ReportFormat, typer.Option("--format", help="How to print the report.")] = ReportFormat.TEXT,
    targets: Targets = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the files, in a new or empty folder.")] = None,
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
    from rankscope_schemas.simulation import Simulation
    from rankscope_simulator.errors import ImpossibleRequest

    if markdown and form not in (ReportFormat.TEXT, ReportFormat.MARKDOWN):
        fail(f"--markdown contradicts --format {form}")
    form = ReportFormat.MARKDOWN if markdown else form
    asked = {"scenario": scenario, "gpus": gpus, "nodes": nodes, "seed": seed, "set": parse_pairs("--set", knobs)}
    try:
        request = Simulation.model_validate(asked | {"cluster": _cluster(cluster)})
        if transfers is not None:
            if out or form not in (ReportFormat.TEXT, ReportFormat.JSON):
                fail("--transfers prints text or JSON, and writes no files")
            _print_transfers(request, transfers, size_bytes, form)
        elif size_bytes is not None:
            fail("--bytes goes with --transfers")
        else:
            _print_diagnosis(request, out, parse_targets(targets), form)
    except ImpossibleRequest as error:
        fail(str(error))


def _cluster(given: str | None) -> str | dict[str, Any] | None:
    """A preset's name wins over a file's, which `./` tells apart."""
    from rankscope_simulator.cluster_file import read_cluster_file
    from rankscope_simulator.presets import PRESETS

    if given is None or given in PRESETS:
        return given
    try:
        return read_cluster_file(Path(given))
    except OSError as error:
        fail(f"--cluster {given} is no preset ({', '.join(PRESETS)}), and cannot be read as a file: {error.strerror}")


def _print_transfers(request: "Simulation", collective: str, size_bytes: int | None, form: ReportFormat) -> None:
    from rankscope_simulator.text import transfer_table
    from rankscope_simulator.transfers import transfer_steps

    played = transfer_steps(request, collective, size_bytes)
    print(played.model_dump_json(indent=2) if form is ReportFormat.JSON else "\n".join(transfer_table(played)))


def _print_diagnosis(request: "Simulation", out: Path | None, targets: dict[str, float], form: ReportFormat) -> None:
    from rankscope.offline import report_on
    from rankscope_simulator.simulate import write_evidence
    from rankscope_tools.launch.record import Record, write_record

    with nullcontext(out) if out else tempfile.TemporaryDirectory(prefix="rankscope-") as place:
        folder = Path(place)
        try:
            if folder.exists() and any(folder.iterdir()):
                fail(f"{folder} is not empty: --out takes a new or empty folder, so that nothing is overwritten")
            write_evidence(request, folder)
            write_record(Record(simulation=request), folder)
        except OSError as error:
            fail(f"cannot write to {folder}: {error.strerror}")
        with reading_progress() as progress:
            report = report_on([folder], progress, targets)
    print_report(report, form)
