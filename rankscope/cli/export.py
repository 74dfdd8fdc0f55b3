"""`rankscope export`."""

import json
from os.path import realpath
from pathlib import Path
from typing import Annotated

import typer

from rankscope.cli.output import PlainFormat, fail
from rankscope.cli.progress import reading_progress
from rankscope_report.words import counted, printable


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder, or an earlier export.")],
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH...]", help="Your own jobs to add, one file or folder each.")
    ] = None,
    scenario: Annotated[
        list[str] | None,
        typer.Option(help="Only this scenario, beside healthy. May be repeated.", show_default="all"),
    ] = None,
    form: Annotated[PlainFormat, typer.Option("--format", help="How to print what was written.")] = PlainFormat.TEXT,
) -> None:
    """Write the dashboard as a static site.

    It holds the simulator's scenarios and any jobs of yours, and works under any path prefix or straight from the disk.

    Example:
      rankscope export site/ logs/ --scenario straggler
    """
    from rankscope.exporting.exhibits import work_out
    from rankscope.exporting.folder import earlier_files, write_export
    from rankscope.exporting.pages import files_of
    from rankscope.exporting.static_site import INDEX, run_file
    from rankscope_bundle.errors import InputError, os_reason

    if around := [path for path in paths or () if path and Path(realpath(folder)).is_relative_to(realpath(path))]:
        fail(f"{folder} lies in {around[0]}, whose next diagnosis would read the site as evidence")
    try:
        earlier_files(folder)  # a refusal should come before the work
        with reading_progress() as progress:
            exhibits = work_out(scenario or (), paths or (), progress)
        files = {name: text.encode() for name, text in files_of(exhibits)}
        write_export(folder, files)
    except InputError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename or folder}: {os_reason(error)}")

    runs = [one.run for one in (*exhibits.jobs, *exhibits.scenarios)]
    size_bytes = sum(map(len, files.values()))
    if form is PlainFormat.JSON:
        listed = [{"id": run.id, "name": run.name, "cause": run.cause, "page": run_file(run.id)} for run in runs]
        written = {"index": str(folder / INDEX), "files": len(files), "bytes": size_bytes, "runs": listed}
        print(json.dumps(written, indent=2))
    else:
        size = f"{counted(len(files), 'file')}, {size_bytes / 1e6:.0f} MB"
        print(printable(f"Wrote {counted(len(runs), 'run')} ({size}). Open {folder / INDEX}"))
