"""`rankscope runs`."""

import json
from typing import Annotated

import typer

from rankscope.cli.output import PlainFormat, note
from rankscope.cli.remote import DEFAULT_URL, Url, server


def runs(
    workload: Annotated[str | None, typer.Option(help="Only this workload.")] = None,
    cause: Annotated[str | None, typer.Option(help="Only this cause, such as gpu_lost.")] = None,
    host: Annotated[str | None, typer.Option(help="Only jobs that ran on this host.")] = None,
    job_id: Annotated[str | None, typer.Option(metavar="ID", help="Only this Slurm or Kubernetes job.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only from this ISO 8601 date or time; UTC unless it has a zone.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs to list.")] = 50,
    cursor: Annotated[str | None, typer.Option(help="Go on where an earlier list ended.")] = None,
    form: Annotated[PlainFormat, typer.Option("--format", help="How to print the list.")] = PlainFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """List a server's runs, newest first.

    Example:
      rankscope runs --host node07 --since 2026-05-01
    """
    from rankscope.client.listings import run_table

    filters = {"workload": workload, "cause": cause, "host": host, "job_id": job_id, "since": since}
    with server(url) as api:
        page = api.runs({key: value for key, value in filters.items() if value is not None}, limit, cursor)
    if form is PlainFormat.JSON:
        print(json.dumps(page, indent=2))
        return
    if page["items"]:
        print("\n".join(run_table(page["items"])))
    else:
        note("no runs were found")
    if page["next"]:
        note(f"there are more: raise --limit, or add --cursor {page['next']}")
