"""`rankscope serve`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from rankscope.cli.options import PlaybookFolder
from rankscope.cli.output import fail
from rankscope.server.settings import DEFAULT_PORT, CannotServe, Collecting, Role, Settings, exporters_by_node
from rankscope_guardian.policy import Policy, Scheduler

_PORT_HELP = f"{DEFAULT_PORT} for the API; 0 takes any free port. Given one, a worker serves /healthz and /readyz."
_A_TENTH = "a tenth of the fleet, and at least one"
_DATA_HELP = "The folder for events, evidence and tables, where there is no NATS and Postgres."


def _collector(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Live collectors (no role, or ingest)", **options)


def _guardian(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Guardian", **options)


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
    dcgm: Annotated[list[str] | None, _collector(metavar="NODE=URL", help="Scrape a DCGM exporter. Repeat it.")] = None,
    interval: Annotated[float, _collector(metavar="SECONDS", help="Between scrapes.")] = Collecting.interval_s,
    kubernetes: Annotated[
        bool, _collector("--kubernetes", help="Diagnose GPU jobs as they fail, and discover exporters.")
    ] = False,
    namespace: Annotated[str | None, _collector(help="Take failed jobs from this namespace only.")] = None,
    exporter_namespace: Annotated[
        list[str] | None,
        _collector(metavar="NAMESPACE", help="Trust discovered exporters only there. Repeat it.", show_default="all"),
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
    """Run the server: with no role, the services in this one process, with no set-up.

    With RANKSCOPE_TOKEN set, every request but the health checks must bring that token.
    """
    token = os.environ.get("RANKSCOPE_TOKEN", "").strip() or None  # not a flag, which `ps` would show
    if notify is None and role in (None, Role.INGEST):  # so that one environment can serve every role
        notify = os.environ.get("RANKSCOPE_NOTIFY", "").strip() or None
    try:
        exporters, trusted = exporters_by_node(dcgm or ()), tuple(exporter_namespace or ())
        collecting = Collecting(exporters, interval, kubernetes, namespace, prometheus, notify, trusted)
        policy = Policy(enforce, release_after, recent, max_held, max_per_window, window)
        settings = Settings(
            role, host, port, data, nats_url, database_url, token, no_auth, playbooks, collecting, guard, policy
        )

        from rankscope.server.process import run

        run(settings)
    except CannotServe as error:
        fail(str(error))
