"""`rankscope rediagnose`."""

import json
from typing import Annotated

import typer

from rankscope.cli.output import PlainFormat, fail, note
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope_report.words import counted


def rediagnose(
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help="The runs' ids.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every run, oldest first.")] = False,
    workload: Annotated[str | None, typer.Option(help="With --all, only this workload.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --all, only from this ISO 8601 date or time.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Say of each run whether its verdict changed.")] = False,
    form: Annotated[PlainFormat, typer.Option("--format", help="How to print the result.")] = PlainFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Diagnose runs again, with today's readers and rules.

    Each gets a new revision, and keeps its earlier ones. Old failures page nobody and cordon nothing. Runs are asked
    for a few at a time, so the command takes a while for many, even without --wait.

    Examples:
      rankscope rediagnose 90da355a45c7d5f3 --wait
      rankscope rediagnose --all --workload llama --since 2026-05-01 --wait

    Exits 0, whether or not a verdict changed, and 2 if a run could not be diagnosed again.
    """
    from rankscope.client.rediagnosing import diagnose_again, outcome_line

    filters = {key: value for key, value in {"workload": workload, "since": since}.items() if value is not None}
    if bool(runs) == every:
        fail("name the runs, or give --all")
    if filters and not every:
        fail("--workload and --since go with --all")
    outcomes = []
    with server(url) as api:
        chosen = [api.run(run) for run in dict.fromkeys(runs)] if runs else api.all_runs(filters)[::-1]
        for outcome in diagnose_again(api, chosen, wait, note):
            outcomes.append(outcome)
            if form is PlainFormat.TEXT:
                print(outcome_line(outcome), flush=True)
    if form is PlainFormat.JSON:
        print(json.dumps({"items": outcomes}, indent=2))
    changed = f"{counted(sum(bool(one['changed']) for one in outcomes), 'verdict')} changed" if wait else "asked for"
    note(f"{counted(len(outcomes), 'run')}: {changed}" if outcomes else "no runs were found")
    if failed := sum(bool(one["error"]) for one in outcomes):
        fail(f"{counted(failed, 'run')} could not be diagnosed again: see `rankscope dead-letters`")
