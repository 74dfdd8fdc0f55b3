"""Prints a result that is laid out as a sheet: as text, Markdown or JSON."""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from rankscope_schemas.report import Model

if TYPE_CHECKING:
    from rankscope_report.sheet import Sheet

Result = TypeVar("Result", bound=Model)


class SheetFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


Form = Annotated[SheetFormat, typer.Option("--format", help="How to print it.")]


def print_sheet(result: Result, lay_out: Callable[[Result], "Sheet"], form: SheetFormat) -> None:
    if form is SheetFormat.JSON:
        print(result.model_dump_json(indent=2))
    else:
        sheet = lay_out(result)
        print(sheet.as_text() if form is SheetFormat.TEXT else sheet.as_markdown())
