"""`rankscope submit`."""

import json
import re
import uuid
from functools import partial
from typing import Annotated

import typer

from rankscope.cli.finished_runs import exit_with_report, wait_for_run
from rankscope.cli.options import Paths, Targets, parse_pairs, parse_targets
from rankscope.cli.output import ReportFormat, fail, note
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope_report.words import printable


def submit(
    paths: Paths,
    name: Annotated[str | None, typer.Option(help="What to call the run.")] = None,
    workload: Annotated[str | None, typer.Option(help="Groups the runs of one training job.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label to keep with the run. May be repeated.")
    ] = None,
    targets: Targets = None,
    run: Annotated[str | None, typer.Option(metavar="RUN", help="Add the files to this run.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Print the report, and exit as `diagnose` does.")] = False,
    key: Annotated[str | None, typer.Option(help="Makes it safe to repeat the command: one key, one upload.")] = None,
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Keep sending as the files grow, until Ctrl-C. Then end as --wait does."),
    ] = False,
    idle: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="End --follow once no file has changed for this long."),
    ] = None,
    form: Annotated[ReportFormat, typer.Option("--format", help="json prints the whole run.")] = ReportFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Send a job's files to a server, and print the run's id.

    Examples:
      rankscope submit logs/ --workload llama --wait
      rankscope submit dmesg.txt --run 90da355a45c7d5f3
      rankscope submit --follow slurm-7310.out

    Exits 0 once the server has the files, and 2 on an error. With --wait or --follow, it exits as `diagnose` does.
    """
    from rankscope.client.patience import until_taken
    from rankscope.client.uploads import file_parts
    from rankscope_bundle.sources import find_sources

    if run is not None and (name or workload or label):
        fail("--run adds files to a run that has its name, workload and labels already")
    if key is not None and not re.fullmatch("[!-~]{1,255}", key):
        fail("--key takes 1 to 255 printable ASCII characters, and no space")
    if follow and key:
        fail("--key does not go with --follow: to carry a run on, give --run")
    if idle is not None and not follow:
        fail("--idle goes with --follow")
    if not (wait or follow) and form in (ReportFormat.MARKDOWN, ReportFormat.HTML):
        fail(f"--format {form} needs --wait")
    pairs = {"labels": parse_pairs("--label", label), "targets": parse_targets(targets)}
    fields = {"name": name or "", "workload": workload or ""} | {key: json.dumps(pairs[key]) for key in pairs}
    with server(url) as api:
        if follow:
            from rankscope.cli.following import follow_to_the_end

            exit_with_report(api, follow_to_the_end(api, paths, run, fields, idle), form)
        files = file_parts(find_sources(paths), note)
        send = api.submit if run is None else partial(api.add_evidence, run)
        accepted = until_taken(partial(send, files, fields, key or uuid.uuid4().hex), note)  # a key makes a retry safe
        if not wait:
            print(json.dumps(accepted, indent=2) if form is ReportFormat.JSON else printable(accepted["id"]))
            return
        note(f"waiting for run {accepted['id']}")
        exit_with_report(api, wait_for_run(api, accepted["id"]), form)
