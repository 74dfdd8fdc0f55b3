"""`rankscope runs`."""

import json
from typing import Annotated

import typer

from rankscope.cli.finished_runs import exit_with_report, wait_for_run
from rankscope.cli.options import parse_cause
from rankscope.cli.output import ReportFormat, fail, note
from rankscope.cli.remote import DEFAULT_URL, Url, server


def runs(
    run: Annotated[str | None, typer.Argument(help="One run, by its id. If it is pending, this waits.")] = None,
    workload: Annotated[str | None, typer.Option(help="Only this workload.")] = None,
    cause: Annotated[str | None, typer.Option(help="Only this cause, such as gpu_lost.")] = None,
    host: Annotated[str | None, typer.Option(help="Only jobs that ran on this host.")] = None,
    job_id: Annotated[str | None, typer.Option(metavar="ID", help="Only this Slurm or Kubernetes job.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only from this ISO 8601 date or time; UTC unless it has a zone.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs to list.")] = 50,
    cursor: Annotated[str | None, typer.Option(help="Go on where an earlier list ended.")] = None,
    form: Annotated[ReportFormat, typer.Option("--format", help="The list takes text or json.")] = ReportFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """List the runs, newest first, or print one's report.

    Examples:
      rankscope runs --host node07 --since 2026-05-01
      rankscope runs 90da355a45c7d5f3

    For one run, it exits as `diagnose` does.
    """
    from rankscope.client.listings import run_table

    given = {"workload": workload, "cause": parse_cause(cause), "host": host, "job_id": job_id, "since": since}
    filters = {key: value for key, value in given.items() if value is not None}
    if run is not None:
        if filters or cursor:
            fail("the filters and --cursor are for the list: leave out the id")
        with server(url) as api:
            exit_with_report(api, wait_for_run(api, run), form)
    if form not in (ReportFormat.TEXT, ReportFormat.JSON):
        fail(f"--format {form} is for one run: give its id")
    with server(url) as api:
        page = api.runs(filters, limit, cursor)
    if form is ReportFormat.JSON:
        print(json.dumps(page, indent=2))
        return
    if page["items"]:
        print("\n".join(run_table(page["items"])))
    else:
        note("no runs were found")
    if page["next"]:
        note(f"there are more: raise --limit, or add --cursor {page['next']}")
