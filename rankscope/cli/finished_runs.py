"""Prints a server's run as `diagnose` prints a report."""

import json
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from rankscope.cli.output import ReportFormat, exit_code, fail, note, print_report
from rankscope_schemas.report import Report

if TYPE_CHECKING:
    from rankscope.client.api import Api


def wait_for_run(api: "Api", run_id: str) -> dict[str, Any]:
    from rankscope.client.patience import until_taken

    return until_taken(partial(api.finished_run, run_id), note)


def exit_with_report(api: "Api", run: dict[str, Any], form: ReportFormat) -> NoReturn:
    if form is ReportFormat.JSON:
        print(json.dumps(run, indent=2))
    if run["status"] == "failed":
        fail(f"run {run['id']} failed: {run['error']}")
    report = Report.model_validate(run)
    if form is ReportFormat.HTML:
        print(api.html_report(run["id"]), end="")
    elif form is not ReportFormat.JSON:
        print_report(report, form)
    raise typer.Exit(exit_code(report.verdict.cause))
