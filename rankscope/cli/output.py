"""What the commands share: results on stdout, errors on stderr, and exit codes."""

import sys
from enum import StrEnum
from typing import Literal, NoReturn

import typer

from rankscope_report.words import printable
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Report

EXIT_ERROR = 2


class PlainFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


def print_report(report: Report, form: Literal[ReportFormat.TEXT, ReportFormat.JSON, ReportFormat.MARKDOWN]) -> None:
    """HTML takes more than the report."""
    match form:
        case ReportFormat.JSON:
            print(report.model_dump_json(indent=2))
        case ReportFormat.TEXT:
            from rankscope_report.text import print_text

            print_text(report)
        case ReportFormat.MARKDOWN:
            from rankscope_report.incident import incident_report

            print(incident_report(report), end="")


def exit_code(cause: Cause) -> int:
    return {Cause.HEALTHY: 0, Cause.INCONCLUSIVE: 3}.get(cause, 1)


def note(message: str) -> None:
    """One line, whatever a file's name or a server put in the message."""
    print(f"rankscope: {printable(message)}", file=sys.stderr, flush=True)


def fail(message: str) -> NoReturn:
    note(message)
    raise typer.Exit(EXIT_ERROR)
