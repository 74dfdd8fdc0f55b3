"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from rankscope.cli.output import fail

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, archives, or - for stdin.")]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target",
        metavar="METRIC=VALUE",
        envvar="RANKSCOPE_TARGETS",
        help="A target for the health score, such as scaling_efficiency=0.8. May be repeated.",
    ),
]
PlaybookFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", envvar="RANKSCOPE_PLAYBOOKS", help="Your own playbook steps, to override or add."),
]


def parse_pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for pair in given or ():
        key, has_value, value = pair.partition("=")
        if not key or not has_value:
            fail(f"{option} takes KEY=VALUE, not {pair!r}")
        pairs[key] = value
    return pairs


def parse_targets(given: list[str] | None) -> dict[str, float]:
    from rankscope_catalog.metrics import checked_targets

    try:
        return checked_targets(parse_pairs("--target", given))
    except ValueError as error:
        fail(str(error))


def parse_cause(given: str | None) -> str | None:
    from rankscope_catalog.cause_names import cause_named

    try:
        return None if given is None else cause_named(given).value
    except LookupError as error:
        fail(str(error))
