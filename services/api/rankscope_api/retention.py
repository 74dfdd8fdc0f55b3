"""Removes what is no longer to be kept. Every replica does all of it, which is safe since erasing twice is harmless."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from rankscope_api.problems import Problem
from rankscope_api.service import ApiService
from rankscope_bundle.scratch import sweep_scratch_folders
from rankscope_eventlog.sweeping import GRACE, Sweep
from rankscope_report.words import counted
from rankscope_schemas.events import BaselinePinned, EvidenceReceived, RunSubmitted
from rankscope_store import erasing, history
from rankscope_store.runs import RunFilter, find_run, list_runs

_EXPIRE_EVERY_S = 0.5, 3600  # a tenth of the retention, within these
_SWEEP_BLOBS_EVERY_S = 6 * 3600  # it asks the log about every blob
_SWEEP_SCRATCH_EVERY_S = 60
_EMPTY_WRITE_AHEAD_LOG_EVERY_S = 2
_LONGEST_PAUSE_S = 60  # after a failure
_RUNS_AT_ONCE = 200

logger = logging.getLogger(__name__)


async def keep_tidy(service: ApiService, retention_days: float | None, stopping: asyncio.Event) -> None:
    chores = [
        keep_scratch_tidy(stopping),
        _keep_write_ahead_log_empty(service),
        _repeat("sweeping blobs", _SWEEP_BLOBS_EVERY_S, lambda: sweep_blobs(service, datetime.now(UTC) - GRACE)),
    ]
    if retention_days is not None:
        kept, (least_s, most_s) = timedelta(days=retention_days), _EXPIRE_EVERY_S
        every_s = min(max(kept.total_seconds() / 10, least_s), most_s)
        chores.append(_repeat("deleting old runs", every_s, lambda: expire_runs(service, datetime.now(UTC) - kept)))
    await _do_until(stopping, *chores)


async def keep_scratch_tidy(stopping: asyncio.Event) -> None:
    """An ingest worker needs this too, as it may have a $TMPDIR of its own."""
    sweep = partial(asyncio.to_thread, sweep_scratch_folders)
    await _do_until(stopping, _repeat("sweeping $TMPDIR", _SWEEP_SCRATCH_EVERY_S, sweep))


async def expire_runs(service: ApiService, before: datetime) -> None:
    """Deletes the runs whose last upload was before that time, unless they are still needed."""
    page_end = before, ""
    while True:
        async with service.database.reading() as connection:
            page = await list_runs(connection, RunFilter(), _RUNS_AT_ONCE, page_end)
        for run in page:
            if await _has_expired(service, run.id, before):
                with suppress(Problem):  # another replica was first
                    await service.delete(run.id)
                    logger.info("run %s is deleted: it is older than --retention-days", run.id)
        if len(page) < _RUNS_AT_ONCE:
            return
        page_end = page[-1].submitted_at, page[-1].id


async def _has_expired(service: ApiService, run_id: str, before: datetime) -> bool:
    async with service.database.reading() as connection:
        run, row = await find_run(connection, run_id), await history.find_row(connection, run_id)
        if not run or run.status == "pending" or run_id in await erasing.runs_behind_holds(connection):
            return False
    # The log is asked, since the tables may lag.
    pin = await service.log.last_of(BaselinePinned, row.group.key) if row else None
    if pin and pin.event.data.get("run_id") == run_id and pin.event.data.get("pinned"):
        return False
    upload = await service.log.last_of(EvidenceReceived, run_id)
    return not upload or upload.event.time < before


async def sweep_blobs(service: ApiService, before: datetime) -> None:
    """Erases the blobs from before that time which no event names, or is about to."""

    async def is_needed(key: str) -> bool:
        run_id = key.partition("/")[0]
        # In this order, as an event goes from an outbox to the log.
        async with service.database.reading() as connection:
            is_awaited = await erasing.has_unpublished_events(connection, run_id)
        return is_awaited or await service.log.names(key) or await _is_lost_by_the_log(service, run_id)

    if swept := await service.log.backend.sweep_blobs(Sweep(before, is_needed)):
        logger.info("erased %s that no event names", counted(swept, "blob"))


async def _is_lost_by_the_log(service: ApiService, run_id: str) -> bool:
    """Then its events may yet be put back, and until they are, its blobs are all that is left of the evidence."""
    async with service.database.reading() as connection:
        run = await find_run(connection, run_id)
    return bool(run) and not await service.log.last_of(RunSubmitted, run_id)


async def _keep_write_ahead_log_empty(service: ApiService) -> None:
    """Over and over, since each service deletes its rows in its own time."""
    while True:
        with suppress(OSError):
            async with service.database.reading() as connection:
                if connection.dialect.name != "sqlite":
                    return
                await erasing.empty_write_ahead_log(connection)
        await asyncio.sleep(_EMPTY_WRITE_AHEAD_LOG_EVERY_S)


async def _do_until(stopping: asyncio.Event, *chores: Coroutine[Any, Any, None]) -> None:
    """A stop may come at any point, as a crash may."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(chore) for chore in chores]
        await stopping.wait()
        for task in tasks:
            task.cancel()


async def _repeat(name: str, every_s: float, work: Callable[[], Awaitable[object]]) -> None:
    while True:
        try:
            await work()
        except Exception as error:
            logger.warning("%s failed, and is tried again: %s", name, error, exc_info=not isinstance(error, OSError))
            await asyncio.sleep(min(every_s, _LONGEST_PAUSE_S))
        else:
            await asyncio.sleep(every_s)
