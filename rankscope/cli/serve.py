"""`rankscope serve`."""

import os
from typing import Annotated, Any

import typer

from rankscope.cli.options import PlaybookFolder
from rankscope.cli.output import fail
from rankscope.cli.storage import DatabaseUrl, DataFolder, NatsCa, NatsCert, NatsKey, NatsReplicas, NatsUrl
from rankscope.server.settings import (
    DEFAULT_PORT,
    CannotServe,
    Collecting,
    LogFormat,
    Role,
    Settings,
    Storage,
    exporters_by_node,
)
from rankscope_eventlog.nats_options import NatsOptions
from rankscope_guardian.policy import Policy, Scheduler

_PORT_HELP = f"{DEFAULT_PORT} for the API; 0 takes any free port. Given one, a worker serves its health and metrics."
_A_TENTH = "a tenth of the fleet, and at least one"


def _operating(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Operating", **options)


def _collector(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Live collectors (no role, or ingest)", **options)


def _guardian(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Guardian", **options)


def serve(
    role: Annotated[Role | None, typer.Argument(help="Run one service, on NATS and Postgres.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = Settings.host,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help=_PORT_HELP)] = None,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Allow an address beyond loopback with no token.")] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="With no token, answer only as localhost, an address or this. May be repeated."
        ),
    ] = None,
    playbooks: PlaybookFolder = None,
    data: DataFolder = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
    nats_ca: NatsCa = None,
    nats_cert: NatsCert = None,
    nats_key: NatsKey = None,
    nats_replicas: NatsReplicas = None,
    retention_days: Annotated[
        float | None,
        _operating(
            envvar="RANKSCOPE_RETENTION_DAYS", metavar="DAYS", help="Delete older runs.", show_default="keep all"
        ),
    ] = None,
    max_pending: Annotated[
        int, _operating(metavar="RUNS", min=1, help="With this many waiting, the API answers uploads with 429.")
    ] = Settings.max_pending,
    grace: Annotated[
        float, _operating(metavar="SECONDS", help="For the work in hand at SIGTERM. What takes longer is handed back.")
    ] = Settings.grace_s,
    log_format: Annotated[
        LogFormat | None,
        _operating(
            envvar="RANKSCOPE_LOG_FORMAT",
            help="The form of the server's own log.",
            show_default="text on a terminal, else json",
        ),
    ] = None,
    dcgm: Annotated[
        list[str] | None, _collector(metavar="NODE=URL", help="Scrape a DCGM exporter. May be repeated.")
    ] = None,
    interval: Annotated[float, _collector(metavar="SECONDS", help="The time between scrapes.")] = Collecting.interval_s,
    kubernetes: Annotated[
        bool, _collector("--kubernetes", help="Diagnose GPU jobs as they fail, and discover exporters.")
    ] = False,
    namespace: Annotated[str | None, _collector(help="Take failed jobs from this namespace only.")] = None,
    exporter_namespace: Annotated[
        list[str] | None,
        _collector(
            metavar="NAMESPACE", help="Trust discovered exporters only there. May be repeated.", show_default="all"
        ),
    ] = None,
    prometheus: Annotated[str | None, _collector(metavar="URL", help="Add its GPU and node series to runs.")] = None,
    notify: Annotated[
        str | None,
        _collector(metavar="URL", help="Post failed runs and holds to this webhook. Or set RANKSCOPE_NOTIFY."),
    ] = None,
    guard: Annotated[
        Scheduler | None, _guardian(help="Whose nodes to guard. The guardian role takes kubernetes if not told.")
    ] = None,
    enforce: Annotated[bool, _guardian("--enforce", help="Cordon or drain. Without it, only report.")] = False,
    release_after: Annotated[
        float, _guardian(metavar="SECONDS", min=0, help="Release a node whose every reason has been clear this long.")
    ] = Policy.release_after_s,
    recent: Annotated[
        float, _guardian(metavar="SECONDS", min=0, help="Act on no evidence that is older.")
    ] = Policy.recent_s,
    max_held: Annotated[
        int | None, _guardian(metavar="NODES", min=0, help="Hold no more at once.", show_default=_A_TENTH)
    ] = None,
    max_per_window: Annotated[
        int | None, _guardian(metavar="NODES", min=0, help="Take no more in one window.", show_default=_A_TENTH)
    ] = None,
    window: Annotated[float, _guardian(metavar="SECONDS", min=0, help="The breaker's window.")] = Policy.window_s,
) -> None:
    """Run a server, for history, the dashboard and live clusters.

    With no role, the services run in this one process, with no set-up. With RANKSCOPE_TOKEN set, every request but the
    health checks must bring that token. RANKSCOPE_READ_TOKEN is a second one, which can only read.

    Examples:
      rankscope serve
      rankscope serve --kubernetes --guard kubernetes
      rankscope serve ingest --nats-url nats://nats:4222 --database-url postgresql://db/rankscope
    """
    if notify is None and role in (None, Role.INGEST):  # so that one environment can serve every role
        notify = _secret("RANKSCOPE_NOTIFY")
    try:
        exporters, trusted = exporters_by_node(dcgm or ()), tuple(exporter_namespace or ())
        settings = Settings(
            role=role,
            host=host,
            port=port,
            storage=Storage(data, nats_url, database_url, NatsOptions(nats_ca, nats_cert, nats_key, nats_replicas)),
            token=_secret("RANKSCOPE_TOKEN"),
            read_token=_secret("RANKSCOPE_READ_TOKEN"),
            no_auth=no_auth,
            allowed_hosts=tuple(allow_host or ()),
            max_pending=max_pending,
            retention_days=retention_days,
            grace_s=grace,
            log_format=log_format,
            playbooks=playbooks,
            collecting=Collecting(exporters, interval, kubernetes, namespace, prometheus, notify, trusted),
            guard=guard,
            policy=Policy(enforce, release_after, recent, max_held, max_per_window, window),
        )

        from rankscope.server.process import run

        run(settings)
    except CannotServe as error:
        fail(str(error))


def _secret(variable: str) -> str | None:
    """Not a flag, which `ps` would show."""
    return os.environ.get(variable, "").strip() or None
