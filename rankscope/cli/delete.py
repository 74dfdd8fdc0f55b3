"""`rankscope delete`."""

import json
from typing import Annotated

import typer

from rankscope.cli.output import PlainFormat
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope_report.words import printable


def delete(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="The runs' ids.")],
    form: Annotated[PlainFormat, typer.Option("--format", help="json prints the ids.")] = PlainFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Delete runs, with their evidence, for good.

    If an id is unknown, none is deleted. A node that is held only for such a run is released.

    Examples:
      rankscope delete 90da355a45c7d5f3
    """
    runs = list(dict.fromkeys(runs))
    with server(url) as api:
        for run in runs:
            api.run(run)
        for run in runs:
            api.delete(run)
            if form is PlainFormat.TEXT:
                print(f"Deleted run {printable(run)}.", flush=True)
    if form is PlainFormat.JSON:
        print(json.dumps({"deleted": runs}, indent=2))
