"""Opens the stores for one replay. A server would wait for them, or make them; a command says what is wrong."""

import asyncio
from contextlib import suppress

from rankscope.replaying.replay import Progress, replay
from rankscope.replaying.summary import CannotReplay, Summary
from rankscope.server.settings import Storage
from rankscope.server.stores import Stores
from rankscope_eventlog.errors import CannotOpen
from rankscope_store.errors import DatabaseUnusable

_NATS_WAIT_S = 15  # a cluster that has just started takes some seconds to elect its leaders
_ATTEMPTS, _PAUSE_S = 4, 4  # and may elect again as its nodes catch up


async def replay_in(storage: Storage, progress: Progress, nats_wait_s: float = _NATS_WAIT_S) -> Summary:
    """Raises `CannotReplay`."""
    if not storage.nats_url and not (storage.folder / "events.db").is_file():
        lacks = "holds no event log (events.db)" if storage.folder.is_dir() else "is not a data folder"
        raise CannotReplay(f"{storage.folder} {lacks}; give --data, or the URLs of NATS and Postgres")
    try:
        stores = Stores.of(storage)
        try:
            await _open(stores, nats_wait_s if storage.nats_url else None)
            return await _replay(stores, progress)
        finally:
            await stores.close()
    except (CannotOpen, DatabaseUnusable, OSError) as error:
        raise CannotReplay(str(error)) from error


async def _open(stores: Stores, wait_s: float | None) -> None:
    try:
        async with asyncio.timeout(wait_s):
            await stores.open_logs()
    except TimeoutError:
        raise CannotReplay(f"NATS could not be reached in {wait_s:g} s") from None
    await stores.database.open()


async def _replay(stores: Stores, progress: Progress) -> Summary:
    for _ in range(_ATTEMPTS - 1):
        with suppress(ConnectionError):
            return await replay(stores, progress)
        await asyncio.sleep(_PAUSE_S)
    try:
        return await replay(stores, progress)
    except OSError as error:
        raise CannotReplay(f"the replay was cut short, and must be run again: {error}") from error
