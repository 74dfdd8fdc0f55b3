"""One server process: opens the backend, runs its roles, and stops them at a signal."""

import asyncio
import gc
import logging
import socket
from contextlib import AsyncExitStack
from functools import partial

from rankscope.replaying.mismatch import check_tables
from rankscope.server.duties import duties_of
from rankscope.server.listening import allow_many_connections, listen, serve_http, url_of
from rankscope.server.logs import Cleaner, start_logging
from rankscope.server.settings import CannotServe, Role, Settings
from rankscope.server.signals import stopped_by_signals
from rankscope.server.stores import Stores
from rankscope.server.web import app_of
from rankscope_advisor.playbook_files import PlaybookError, Playbooks, load_playbooks
from rankscope_api.service import ApiService
from rankscope_cluster.errors import ClusterUnusable
from rankscope_eventlog.errors import CannotOpen
from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_eventlog.spare import Spare, SpareFile, keep_spare
from rankscope_store.errors import DatabaseUnusable

# Requests wait this long for the backend to open. After that they are answered, with 503.
_QUIET_START_S = 5
_CANCEL_AGAIN_S = 3

logger = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT. Raises `CannotServe`."""
    start_logging(settings)
    allow_many_connections()
    gc.freeze()
    try:
        asyncio.run(_run(settings))
    except* (CannotOpen, DatabaseUnusable, CannotServe, PlaybookError, ClusterUnusable) as errors:
        raise CannotServe(Cleaner(settings).masked(str(errors.exceptions[0]))) from None
    except* Exception:
        logger.exception("the server stops at an internal error")
        raise SystemExit(1) from None


async def _run(settings: Settings) -> None:
    playbooks = load_playbooks(settings.playbooks)  # a bad file stops the server before it takes a port or a run
    async with stopped_by_signals(settings.grace_s) as stopping, AsyncExitStack() as resources:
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
    if spare := _spare_of(settings, stores):
        duties.append(partial(keep_spare, spare))

    async def start() -> None:
        if isinstance(spare, SpareFile):
            await spare.give_up_if_full()
        await stores.open()
        await check_tables(stores.log, stores.database)
        for duty in duties:
            tasks.create_task(duty(stopping))
        logger.info("ready: %s, with data in %s", ", ".join(settings.roles), settings.storage)

    async with asyncio.TaskGroup() as tasks:
        starting, stop = tasks.create_task(start()), tasks.create_task(stopping.wait())
        if listener:
            await asyncio.wait([starting, stop], timeout=_QUIET_START_S, return_when=asyncio.FIRST_COMPLETED)
            app = app_of(settings, stores, api, playbooks, spare)
            tasks.create_task(serve_http(app, listener, stopping, settings.grace_s))
            logger.info("listening on %s", url_of(listener))
        await stop
        while starting.cancel():  # nats-py may drop one while it connects, and would then try for ever
            await asyncio.wait([starting], timeout=_CANCEL_AGAIN_S)


def _spare_of(settings: Settings, stores: Stores) -> Spare | None:
    if isinstance(backend := stores.log.backend, JetStreamBackend):
        return backend.spare() if Role.API in settings.roles else None
    return SpareFile(settings.storage.folder)
