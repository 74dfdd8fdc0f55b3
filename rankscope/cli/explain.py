"""`rankscope explain`."""

import json
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from rankscope.cli.output import fail


class ManualFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def explain(
    topic: Annotated[str | None, typer.Argument(metavar="[CAUSE]", help="A cause id, or an Xid such as xid79.")] = None,
    form: Annotated[ManualFormat, typer.Option("--format", help="How to print it.")] = ManualFormat.TEXT,
) -> None:
    """Say what a cause or an Xid means.

    Examples:
      rankscope explain            # lists the causes
      rankscope explain gpu_lost   # and how it is told from its look-alikes
      rankscope explain xid79
    """
    from rankscope_diagnose import manual

    try:
        entries = [manual.look_up(topic)] if topic else manual.entries()
    except LookupError as error:
        fail(str(error))
    match form:
        case ManualFormat.JSON:
            print(json.dumps(asdict(entries[0]) if topic else {"causes": list(map(asdict, entries))}, indent=2))
        case ManualFormat.MARKDOWN:
            print(manual.as_markdown(entries), end="")
        case ManualFormat.TEXT:
            print(manual.as_text(entries[0]) if topic else manual.as_list(entries))
