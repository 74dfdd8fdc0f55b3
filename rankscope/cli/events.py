"""`rankscope events`."""

import json
from contextlib import suppress
from typing import Annotated

import typer

from rankscope.cli.output import PlainFormat, fail, note
from rankscope.cli.remote import DEFAULT_URL, Url, server


def events(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C, through any outage.")] = False,
    new: Annotated[bool, typer.Option("--new", help="With --follow, leave out the events so far.")] = False,
    form: Annotated[PlainFormat, typer.Option("--format", help="json prints one event a line.")] = PlainFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Print a server's events, oldest first.

    Example:
      rankscope events --follow --new --format json
    """
    from rankscope.client.listings import event_line

    if new and not follow:
        fail("--new needs --follow")
    with server(url) as api, suppress(KeyboardInterrupt):
        for event in api.follow_events(past=not new, warn=note) if follow else api.past_events():
            print(json.dumps(event) if form is PlainFormat.JSON else event_line(event), flush=True)
