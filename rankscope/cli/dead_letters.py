"""`rankscope dead-letters`."""

import json
from typing import Annotated

import typer

from rankscope.cli.output import PlainFormat, fail, note
from rankscope.cli.remote import DEFAULT_URL, Url, server


def dead_letters(
    run: Annotated[str | None, typer.Option(metavar="RUN", help="Only those of this run.")] = None,
    retry: Annotated[str | None, typer.Option(metavar="ID", help="Retry the dead letter with this id.")] = None,
    retry_all: Annotated[bool, typer.Option("--retry-all", help="Retry all of them, or all of --run.")] = False,
    form: Annotated[PlainFormat, typer.Option("--format", help="How to print the list.")] = PlainFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """List or retry the events that a server set aside.

    A retry that succeeds clears its letter, and one that fails makes a new letter. So fix the cause first.

    Examples:
      rankscope dead-letters
      rankscope dead-letters --retry-all --run 90da355a45c7d5f3
    """
    from rankscope.client.listings import letter_table

    if retry is not None and (retry_all or run is not None):
        fail("--retry names one letter, and goes with neither --retry-all nor --run")
    with server(url) as api:
        letters = api.dead_letters(run) if retry is None else [api.retry(retry)]
        if retry_all:
            # Oldest first, as the events came. One that is being retried may be gone by its turn.
            letters = [one if one["retrying"] else api.retry(one["id"]) for one in letters[::-1]][::-1]
    if form is PlainFormat.JSON:
        print(json.dumps({"items": letters}, indent=2))
    elif letters:
        print("\n".join(letter_table(letters)))
    else:
        note("there are no dead letters")
