"""One server process: opens the backend, runs its roles, and stops them at a signal."""

import asyncio
import gc
import logging
import signal
import socket
from contextlib import AsyncExitStack

from rankscope.server.duties import duties_of
from rankscope.server.listening import listen, serve_http, url_of
from rankscope.server.settings import CannotServe, Role, Settings
from rankscope.server.stores import Stores
from rankscope_advisor.playbook_files import PlaybookError, Playbooks, load_playbooks
from rankscope_api.app import api_app, health_app
from rankscope_api.auth import Access
from rankscope_api.service import ApiService
from rankscope_cluster.errors import ClusterUnusable
from rankscope_eventlog.errors import CannotOpen
from rankscope_store.errors import DatabaseUnusable

# Requests wait this long for the backend to open. After that they are answered, with 503.
_QUIET_START_S = 5
# New objects between two collections. At the default, the collector doubles the time that a large run's facts take.
_COLLECT_AFTER = 50_000
# httpx would log each URL, and a webhook's is a secret.
_CHATTY = dict.fromkeys(("alembic", "uvicorn", "httpx", "httpx2"), "WARNING") | {"python_multipart": "ERROR"}

logger = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT. Raises `CannotServe`."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    for chatty, level in _CHATTY.items():
        logging.getLogger(chatty).setLevel(level)
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER)
    try:
        asyncio.run(_run(settings))
    except* (CannotOpen, DatabaseUnusable, CannotServe, PlaybookError, ClusterUnusable) as errors:
        raise CannotServe(str(errors.exceptions[0])) from None


async def _run(settings: Settings) -> None:
    playbooks = load_playbooks(settings.playbooks)  # a bad file stops the server before it takes a port or a run
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with AsyncExitStack() as resources:
        listener = None
        if (port := settings.listening_port) is not None:
            listener = resources.enter_context(listen(settings.host, port, settings.must_stay_local))
        stores = Stores.of(settings.storage)
        resources.push_async_callback(stores.close)
        await _serve(settings, stores, playbooks, listener, stopping)


async def _serve(
    settings: Settings, stores: Stores, playbooks: Playbooks, listener: socket.socket | None, stopping: asyncio.Event
) -> None:
    api = ApiService(stores.log, stores.database, stopping)
    duties = duties_of(settings, stores, api, playbooks)
    checks = [stores.log.backend.last_sequence, stores.database.ping]

    async def start() -> None:
        await stores.open()
        for duty in duties:
            tasks.create_task(duty(stopping))
        logger.info("ready: %s, with data in %s", ", ".join(settings.roles), settings.storage)

    async with asyncio.TaskGroup() as tasks:
        starting, stop = tasks.create_task(start()), tasks.create_task(stopping.wait())
        if listener:
            await asyncio.wait([starting, stop], timeout=_QUIET_START_S, return_when=asyncio.FIRST_COMPLETED)
            access = Access(settings.token, settings.read_token, settings.own_names)
            app = api_app(api, checks, access) if Role.API in settings.roles else health_app(checks)
            tasks.create_task(serve_http(app, listener, stopping))
            logger.info("listening on %s", url_of(listener))
        await stop
        starting.cancel()
