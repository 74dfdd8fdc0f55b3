"""`rankscope launch`."""

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankscope.cli.options import parse_pairs
from rankscope.cli.output import PlainFormat, ReportFormat, exit_code, fail, note, print_report
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope_bundle.errors import InputError

if TYPE_CHECKING:
    from rankscope.experiments import Earlier
    from rankscope_tools.launch.record import Job, Record


class Place(StrEnum):
    LOCAL = "local"
    SLURM = "slurm"
    KUBERNETES = "kubernetes"


def _count(text: str, default: str | bool = False) -> Any:
    return typer.Option(min=1, metavar="N", help=text, show_default=default)


def launch(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="The job, unless --from names one.")
    ] = None,
    on: Annotated[Place | None, typer.Option(help="Where it runs.", show_default="local")] = None,
    repeat: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Repeat this run: its folder, or a server's id.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a variable, an option or a simulator's knob. May be repeated."
        ),
    ] = None,
    nodes: Annotated[int | None, _count("How many nodes to run on.", "1")] = None,
    gpus_per_node: Annotated[int | None, _count("The GPUs to ask the scheduler for.")] = None,
    procs_per_node: Annotated[
        int | None, _count("The processes for torchrun or mpirun to start.", "one for each GPU")
    ] = None,
    time_limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="SECONDS", help="The longest it may run, or wait for nodes.", show_default="3600"),
    ] = None,
    add: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Where the job writes logs or traces. May be repeated.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="The container image, which Kubernetes needs.")] = None,
    namespace: Annotated[
        str | None, typer.Option(help="The Kubernetes namespace.", show_default="the context's")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new or empty folder for the run.", show_default="in rankscope-runs/"),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the script or the manifest.")] = False,
    submit: Annotated[bool, typer.Option("--submit", help="Have the server diagnose and keep the run.")] = False,
    workload: Annotated[str | None, typer.Option(help="Groups the runs of one training job on a server.")] = None,
    form: Annotated[PlainFormat, typer.Option("--format", help="How to print the result.")] = PlainFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Run a job and diagnose it, or repeat it with a change.

    The job is torchrun, nccl-tests or an MPI program. With --from, it also says whether the change helped.

    Examples:
      rankscope launch --out first --procs-per-node 2 -- torchrun train.py
      rankscope launch --from first --set NCCL_ALGO=Tree
      rankscope launch --on slurm --nodes 4 --gpus-per-node 8 -- all_reduce_perf

    Exits as `diagnose` does for the new run.
    """
    from rankscope import experiments
    from rankscope_tools.errors import ToolError
    from rankscope_tools.launch.record import Record, new_id
    from rankscope_tools.launch.result import sheets
    from rankscope_tools.launch.running import Interrupted

    if bool(command) == (repeat is not None):
        fail("give either a command after --, or --from RUN")
    settings, run_id = parse_pairs("--set", changes), new_id()
    sizes = {"nodes": nodes, "gpus_per_node": gpus_per_node, "procs_per_node": procs_per_node, "time_limit": time_limit}
    options = {"on": on and on.value, "add": add, "image": image, "namespace": namespace, **sizes}
    given = {key: value for key, value in options.items() if value}
    uses_server = (submit and not dry_run) or (repeat is not None and experiments.is_server_id(repeat))
    try:
        with server(url) if uses_server else nullcontext() as api:
            earlier = None if repeat is None else experiments.find_earlier(repeat, api)
            folder = experiments.folder_for(run_id, out, earlier)
            if earlier:
                record = _repeated(earlier, given, settings, dry_run)
            else:
                record = Record(job=_new_job(command or [], given, settings))
            record = record.model_copy(update={"id": run_id, "workload": workload or record.workload})
            if dry_run:
                _print_plan(record, folder, form)
                return
            if api:
                api.runs({}, 1, None)  # better refused now than after the job
            result = experiments.carry_out(record, folder, earlier, api)
    except (ToolError, InputError) as error:
        fail(str(error))
    except Interrupted as interrupted:
        note("the job is cancelled")
        raise typer.Exit(128 + interrupted.number) from None
    if form is PlainFormat.JSON:
        print(result.model_dump_json(indent=2))
    else:
        print_report(result, ReportFormat.TEXT)
        for sheet in sheets(result):
            print(f"\n{sheet.as_text()}")
    raise typer.Exit(exit_code(result.verdict.cause))


def _new_job(command: list[str], given: dict[str, Any], settings: dict[str, str]) -> "Job":
    from rankscope_tools.launch.changes import changed
    from rankscope_tools.launch.commands import nodes_in
    from rankscope_tools.launch.record import Job
    from rankscope_tools.launch.variables import exported_settings

    nodes = 1 if given.get("on", "local") == "local" else nodes_in(command) or 1
    fields = {"command": command, "directory": str(Path.cwd()), "nodes": nodes, "variables": exported_settings()}
    return changed(Job.checked(**fields | given), settings)


def _repeated(earlier: "Earlier", given: dict[str, Any], settings: dict[str, str], dry_run: bool) -> "Record":
    from rankscope.experiments import turned
    from rankscope_tools.launch.changes import repeated
    from rankscope_tools.launch.record import Record, is_own

    old = earlier.record
    if old.simulation:
        if given:
            fail(f"--{next(iter(given)).replace('_', '-')} is for a real job, and {earlier.name} was simulated")
        simulation = turned(old.simulation, settings)
        return Record(simulation=simulation, repeats=earlier.link(settings), workload=old.workload)
    assert old.job
    assert earlier.folder
    if not dry_run and not is_own(earlier.folder):
        fail(f"{earlier.name} is another user's run: read its command with --dry-run, and copy the folder to run it")
    job, settings = repeated(old.job, given, settings)
    return Record(job=job, repeats=earlier.link(settings), workload=old.workload)


def _print_plan(record: "Record", folder: Path, form: PlainFormat) -> None:
    import json

    from rankscope_tools.launch.running import scheduler_for

    assert record.id
    if record.job:
        text = scheduler_for(record.job, record.id, folder.absolute()).describe()
        print(json.dumps({"on": record.job.on, "text": text}, indent=2) if form is PlainFormat.JSON else text.rstrip())
    else:
        print(record.model_dump_json(include={"simulation"}, indent=2))
