"""`rankscope serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from rankscope.cli.options import PlaybookFolder
from rankscope.cli.output import fail
from rankscope.server.settings import DEFAULT_PORT, CannotServe, Role, Settings

_PORT_HELP = f"{DEFAULT_PORT} for the API; 0 takes any free port. Given one, a worker serves /healthz and /readyz."
_DATA_HELP = "The folder for events, evidence and tables, where there is no NATS and Postgres."


def serve(
    role: Annotated[Role | None, typer.Argument(help="Run one service, on NATS and Postgres.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = Settings.host,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help=_PORT_HELP)] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help=_DATA_HELP, show_default="~/.local/share/rankscope")
    ] = None,
    nats_url: Annotated[str | None, typer.Option(envvar="RANKSCOPE_NATS_URL", help="nats://HOST:PORT")] = None,
    database_url: Annotated[
        str | None, typer.Option(envvar="RANKSCOPE_DATABASE_URL", help="postgresql://USER@HOST/DATABASE")
    ] = None,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Allow an address beyond loopback with no token.")] = False,
    playbooks: PlaybookFolder = None,
) -> None:
    """Run the server: with no role, all four services in this process, with no set-up.

    With RANKSCOPE_TOKEN set, every request but the health checks must bring that token.
    """
    token = os.environ.get("RANKSCOPE_TOKEN", "").strip() or None  # not a flag, which `ps` would show
    try:
        settings = Settings(role, host, port, data, nats_url, database_url, token, no_auth, playbooks)

        from rankscope.server.process import run

        run(settings)
    except CannotServe as error:
        fail(str(error))
