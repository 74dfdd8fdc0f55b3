"""The options that say where a server's data is, for `serve` and `replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(**options: Any) -> Any:
    return typer.Option(rich_help_panel="Where the data is", **options)


def _pem(variable: str, help: str) -> Any:
    return _option(envvar=f"RANKSCOPE_NATS_{variable}", metavar="FILE", exists=True, dir_okay=False, help=help)


DataFolder = Annotated[
    Path | None,
    _option(
        metavar="DIR",
        help="The folder for events, evidence and tables, where there is no NATS and Postgres.",
        show_default="~/.local/share/rankscope",
    ),
]
NatsUrl = Annotated[
    str | None,
    _option(
        envvar="RANKSCOPE_NATS_URL",
        metavar="URL",
        help="As nats://USER:PASSWORD@HOST:PORT, or tls://. Several with commas.",
    ),
]
DatabaseUrl = Annotated[
    str | None,
    _option(envvar="RANKSCOPE_DATABASE_URL", metavar="URL", help="As postgresql://USER:PASSWORD@HOST/DATABASE."),
]
NatsCa = Annotated[Path | None, _pem("CA", "Trust this authority's certificates for NATS, and require TLS.")]
NatsCert = Annotated[Path | None, _pem("CERT", "The certificate to show to NATS.")]
NatsKey = Annotated[Path | None, _pem("KEY", "That certificate's key.")]
NatsReplicas = Annotated[
    int | None,
    _option(
        envvar="RANKSCOPE_NATS_REPLICAS",
        metavar="N",
        min=1,
        max=5,
        help="Copies of each stream.",
        show_default="3 on a NATS cluster",
    ),
]
