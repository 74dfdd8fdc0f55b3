"""`rankscope inspect`."""

import json
from typing import Annotated

import typer

from rankscope.cli.diagnosing import reading
from rankscope.cli.options import Paths
from rankscope.cli.output import PlainFormat


def inspect(
    paths: Paths,
    form: Annotated[PlainFormat, typer.Option("--format", help="How to print it.")] = PlainFormat.TEXT,
) -> None:
    """Show what was recognised in each file, and its host.

    Example:
      rankscope inspect logs/
    """
    from rankscope_bundle.sources import find_sources
    from rankscope_diagnose.inventory import as_text, inventory
    from rankscope_ingest.observe import observe

    with reading() as progress:
        files = inventory(observe(find_sources(paths), progress))
    if form is PlainFormat.JSON:
        print(json.dumps({"inputs": [file.model_dump() for file in files]}, indent=2))
    else:
        print(as_text(files))
