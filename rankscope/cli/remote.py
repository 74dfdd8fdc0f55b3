"""What the commands that talk to a server share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from rankscope.cli.output import fail
from rankscope.server.settings import DEFAULT_PORT, Settings
from rankscope_bundle.errors import InputError

if TYPE_CHECKING:
    from rankscope.client.api import Api

DEFAULT_URL = f"http://{Settings.host}:{DEFAULT_PORT}"
Url = Annotated[
    str, typer.Option(envvar="RANKSCOPE_URL", help="The server. Its token, if it has one, goes in RANKSCOPE_TOKEN.")
]


@contextmanager
def server(url: str) -> Iterator["Api"]:
    """Ends the command with one line and exit 2, if the server or the input is at fault."""
    from rankscope.client.api import connect
    from rankscope.client.errors import ServerError

    try:
        with connect(url, os.environ.get("RANKSCOPE_TOKEN", "").strip()) as api:
            yield api
    except (ServerError, InputError) as error:
        fail(str(error))
