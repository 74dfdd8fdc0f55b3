"""The one consumer loop: it takes events, keeps them while a handler works, and settles each by its outcome."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from rankscope_eventlog import letters, measures
from rankscope_eventlog.backend import Delivery
from rankscope_eventlog.backlog import first_use
from rankscope_eventlog.errors import Unprocessable, is_outage, may_pass
from rankscope_eventlog.log import EventLog, parse
from rankscope_eventlog.overtime import allow
from rankscope_eventlog.suspects import SUSPECT_FROM_DELIVERY, Suspect, floor
from rankscope_schemas.events import Event, Record, RetryRequested, RunDeleted, Service

_TAKE_WAIT_S = 0.5  # a wait is never cut short, as that could lose a delivery; so this also delays a stop
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5
_ATTEMPTS_AFTER_BUGS = 3
# For a lane of long work. The largest upload that is allowed takes about an hour to read on two cores.
LONG_WORK_S = 6 * 3600

T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Consumer:
    """`handle` must be idempotent and take events in any order. It is also given `run.deleted`, perhaps often.

    Each `lane` of a service is a queue of its own that gets every event. A handler that leaves long work to another
    lane is never held up by it, and the long work stays in the log for whichever replica is free.
    """

    service: Service
    types: Collection[str]
    handle: Callable[[Record], Awaitable[None]]
    concurrency: int = 1
    heartbeat_s: float = 3
    lane: str | None = None
    skips_backlog: bool = False  # passes over the events from before its very first start
    patience_s: float = 600  # with trouble that may be the event's own: time for a person to free a disk
    longest_s: float = 600  # for one piece of work that is `off_loop`, which usually takes under a second

    @property
    def queue(self) -> str:
        return letters.queue_name(self.service, self.lane)


async def patiently(action: Callable[[], Awaitable[T]]) -> T:
    """Tries `action` until no dependency stands in its way."""
    pauses = _pauses()
    while True:
        try:
            return await action()
        except OSError as error:
            logger.warning("waiting: %s", str(error) or type(error).__name__)
            await asyncio.sleep(next(pauses))


def _pauses() -> Iterator[float]:
    pause_s = _FIRST_PAUSE_S
    while True:
        yield pause_s
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


async def consume(log: EventLog, consumer: Consumer, stopping: asyncio.Event, grace_s: float) -> None:
    """Handles events until `stopping` is set. Work that then outlasts `grace_s` is given back."""
    workers = [asyncio.create_task(_work(log, consumer, stopping)) for _ in range(consumer.concurrency)]
    stop = asyncio.create_task(stopping.wait())
    try:
        await asyncio.wait([stop, *workers], return_when=asyncio.FIRST_COMPLETED)
        ended, _ = await asyncio.wait(workers, timeout=grace_s)
        for worker in ended:
            worker.result()
    finally:
        for task in (stop, *workers):
            task.cancel()
        await asyncio.gather(stop, *workers, return_exceptions=True)


async def _work(log: EventLog, consumer: Consumer, stopping: asyncio.Event) -> None:
    allow(consumer.longest_s, consumer.queue)
    now = datetime.now(UTC)
    since = await patiently(lambda: first_use(log.backend, consumer.queue, now)) if consumer.skips_backlog else None
    types = {*consumer.types, RunDeleted.TYPE, RetryRequested.TYPE}
    queue = await patiently(lambda: log.backend.queue(consumer.queue, types))
    measures.consuming(log.backend, consumer.queue)
    while not stopping.is_set():
        await floor().wait_until_open()  # what is not taken stays free for other replicas
        try:
            if delivery := await queue.take(_TAKE_WAIT_S):
                await _see_through(log, consumer, delivery, since)
        except OSError as error:
            logger.warning("waiting: %s", error)
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _LONGEST_PAUSE_S / 2)


async def _see_through(log: EventLog, consumer: Consumer, delivery: Delivery, since: datetime | None) -> None:
    heartbeat, suspect = asyncio.create_task(_keep(delivery, consumer.heartbeat_s)), None
    try:
        if (record := parse(delivery.stored)) and _is_wanted(consumer, event := record.event, since):
            if delivery.attempt >= SUSPECT_FROM_DELIVERY:
                suspect = Suspect(log.backend, consumer.queue, event, delivery.attempt)
            with measures.handling(consumer.queue, event):
                if reason := await _try_until_settled(log, consumer, record, suspect):
                    await patiently(lambda: letters.set_aside(log, consumer.service, consumer.lane, event, reason))
    except asyncio.CancelledError:
        with suppress(OSError):
            await delivery.give_back(0)
        raise
    finally:
        heartbeat.cancel()
    await patiently(delivery.acknowledge)
    if suspect:
        await suspect.close_case()


def _is_wanted(consumer: Consumer, event: Event, since: datetime | None) -> bool:
    if event.type == RunDeleted.TYPE or letters.retry_in(event, consumer.queue):
        return True
    return event.type in consumer.types and not (since and event.news_time < since)


async def _keep(delivery: Delivery, every_s: float) -> None:
    while True:
        await asyncio.sleep(every_s)
        with suppress(OSError):
            await delivery.keep()


async def _try_until_settled(log: EventLog, consumer: Consumer, record: Record, suspect: Suspect | None) -> str | None:
    """Why the event is hopeless, if it is. All attempts share a delivery: only deaths and stops make another."""
    event, pauses, bugs, troubled_since = record.event, _pauses(), 0, None
    while True:
        try:
            async with suspect.on_trial() if suspect else floor().shared():
                await _handle_unless_deleted(log, consumer, record)
            return None
        except Unprocessable as error:
            return str(error) or f"{event.type} is not valid"
        except Exception as error:
            if may_pass(error):
                logger.warning("waiting: %s", str(error) or type(error).__name__)
                troubled_since = None if is_outage(error) else troubled_since or time.monotonic()
                if troubled_since and time.monotonic() - troubled_since >= consumer.patience_s:
                    return f"{consumer.queue} gave up after {consumer.patience_s:g} s of this: {_kind_of(error)}"
            else:
                bugs += 1
                logger.exception("run %s: attempt %d at %s failed", event.subject, bugs, event.type)
                if bugs >= _ATTEMPTS_AFTER_BUGS:
                    return f"internal error in {consumer.service} ({_kind_of(error)}); its log has the details"
        await asyncio.sleep(next(pauses))


def _kind_of(error: Exception) -> str:
    """The error's own text could quote a secret from the evidence."""
    number = error.errno if isinstance(error, OSError) else None
    return os.strerror(number) if isinstance(number, int) else type(error).__name__


async def _handle_unless_deleted(log: EventLog, consumer: Consumer, record: Record) -> None:
    run_id = record.event.subject
    try:
        if not await log.last_of(RunDeleted, run_id):
            await _handle(log, consumer, record)
    finally:
        # Asked again, for the run may have been deleted while the handler added to it.
        if tombstone := await log.last_of(RunDeleted, run_id):
            await consumer.handle(tombstone)
            await log.purge(run_id)


async def _handle(log: EventLog, consumer: Consumer, record: Record) -> None:
    if record.event.type in consumer.types:
        await consumer.handle(record)
    if retry := letters.retry_in(record.event, consumer.queue):
        await consumer.handle(await letters.original_of(log, retry))
        await letters.clear(log, record.event, retry)
