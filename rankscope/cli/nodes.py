"""`rankscope nodes`."""

from enum import StrEnum, auto
from typing import Annotated

import typer

from rankscope.cli.output import fail, note
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope.cli.sheets import Form, SheetFormat, print_sheet


class State(StrEnum):
    HEALTHY = auto()
    DEGRADED = auto()
    HELD = auto()
    UNKNOWN = auto()


def nodes(
    name: Annotated[str | None, typer.Argument(help="One node, by its short or its full name.")] = None,
    state: Annotated[State | None, typer.Option(help="Only nodes in this state.")] = None,
    repeat_offenders: Annotated[bool, typer.Option("--repeat-offenders", help="Only nodes that failed again.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The most nodes to list, or a node's runs and holds.", show_default="1000, or 20"
        ),
    ] = None,
    cursor: Annotated[str | None, typer.Option(help="Go on where an earlier list ended.")] = None,
    form: Form = SheetFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """List the nodes and their states, or show one's record.

    Examples:
      rankscope nodes --state held
      rankscope nodes node07
    """
    from rankscope_report.node_sheets import node_sheet, node_table
    from rankscope_report.sheet import aligned, markdown_table

    filters = ({"state": state.value} if state else {}) | ({"repeat_offender": "true"} if repeat_offenders else {})
    if name is not None:
        if filters or cursor:
            fail("--state, --repeat-offenders and --cursor are for the list: leave out the name")
        with server(url) as api:
            node = api.node(name, limit)
        print_sheet(node, node_sheet, form)
        return
    with server(url) as api:
        page = api.nodes(filters, limit or 1000, cursor)
    if form is SheetFormat.JSON:
        print(page.model_dump_json(indent=2))
        return
    if page.items:
        table = node_table(page.items)
        print("\n".join(aligned(table)) if form is SheetFormat.TEXT else markdown_table(table))
    else:
        note("no nodes were found")
    if page.next:
        note(f"there are more: raise --limit, or add --cursor {page.next}")
