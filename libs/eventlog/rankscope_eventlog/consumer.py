"""The one consumer loop: it takes events, keeps them while a handler works, and settles each by its outcome."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from rankscope_eventlog import measures
from rankscope_eventlog.backend import Delivery
from rankscope_eventlog.backlog import first_use
from rankscope_eventlog.errors import Unprocessable
from rankscope_eventlog.log import EventLog, parse
from rankscope_schemas.events import Event, Record, RunDeleted, RunFailed, Service, derived_id

_TAKE_WAIT_S = 0.5  # a wait is never cut short, as that could lose a delivery; so this also delays a stop
_LONGEST_PAUSE_S = 5
_ATTEMPTS_AFTER_BUGS = 3
_ATTEMPTS_AFTER_DEATHS = 10  # restarts that the event did not cause count too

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

    @property
    def queue(self) -> str:
        return f"{self.service}-{self.lane}" if self.lane else self.service


async def patiently(action: Callable[[], Awaitable[T]]) -> T:
    """Tries `action` until no dependency stands in its way."""
    pause_s = 0.1
    while True:
        try:
            return await action()
        except OSError as error:
            logger.warning("waiting: %s", str(error) or type(error).__name__)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


async def consume(log: EventLog, consumer: Consumer, stopping: asyncio.Event, grace_s: float = 5) -> None:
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
    now = datetime.now(UTC)
    since = await patiently(lambda: first_use(log.backend, consumer.queue, now)) if consumer.skips_backlog else None
    queue = await patiently(lambda: log.backend.queue(consumer.queue, {*consumer.types, RunDeleted.TYPE}))
    measures.consuming(log.backend, consumer.queue)
    while not stopping.is_set():
        try:
            if delivery := await queue.take(_TAKE_WAIT_S):
                await _see_through(log, consumer, delivery, since)
        except OSError as error:
            logger.warning("waiting: %s", error)
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _LONGEST_PAUSE_S / 2)


async def _see_through(log: EventLog, consumer: Consumer, delivery: Delivery, since: datetime | None) -> None:
    heartbeat = asyncio.create_task(_keep(delivery, consumer.heartbeat_s))
    try:
        record = parse(delivery.stored)
        if record and since and record.event.time < since and record.event.type != RunDeleted.TYPE:
            record = None
        # An outage is waited out here, and not by redelivery, so that it uses up no attempts.
        settled = record is None or await patiently(lambda: _attempt(log, consumer, record, delivery.attempt))
    except asyncio.CancelledError:
        with suppress(OSError):
            await delivery.give_back(0)
        raise
    finally:
        heartbeat.cancel()
    await patiently(delivery.acknowledge if settled else lambda: delivery.give_back(0.25 * delivery.attempt))


async def _keep(delivery: Delivery, every_s: float) -> None:
    while True:
        await asyncio.sleep(every_s)
        with suppress(OSError):
            await delivery.keep()


async def _attempt(log: EventLog, consumer: Consumer, record: Record, attempt: int) -> bool:
    """Whether the event is settled: handled, or set aside."""
    with measures.handling(consumer.queue, record.event):
        return await _settle(log, consumer, record, attempt)


async def _settle(log: EventLog, consumer: Consumer, record: Record, attempt: int) -> bool:
    event = record.event
    try:
        if attempt > _ATTEMPTS_AFTER_DEATHS:
            raise Unprocessable(f"{consumer.service} stopped {attempt - 1} times while it handled {event.type}")
        await _handle_unless_deleted(log, consumer, record)
    except OSError:
        raise
    except Unprocessable as error:
        await _set_aside(log, consumer, event, str(error))
    except Exception as error:
        logger.exception("run %s: attempt %d at %s failed", event.subject, attempt, event.type)
        if attempt < _ATTEMPTS_AFTER_BUGS:
            return False
        # The error's own text could quote a secret from the evidence.
        reason = f"internal error in {consumer.service} ({type(error).__name__}); its log has the details"
        await _set_aside(log, consumer, event, reason)
    return True


async def _handle_unless_deleted(log: EventLog, consumer: Consumer, record: Record) -> None:
    run_id = record.event.subject
    try:
        if not await log.last_of(RunDeleted, run_id):
            await consumer.handle(record)
    finally:
        # Asked again, for the run may have been deleted while the handler added to it.
        if tombstone := await log.last_of(RunDeleted, run_id):
            await consumer.handle(tombstone)
            await log.purge(run_id)


async def _set_aside(log: EventLog, consumer: Consumer, event: Event, reason: str) -> None:
    service = consumer.service
    if await log.last_of(RunDeleted, event.subject):
        return  # the purge took what the handler needed
    logger.error("run %s: %s is set aside: %s", event.subject, event.type, reason)
    measures.set_aside(consumer.queue, event)
    if event.type.startswith("node."):
        return  # no run is there to show it on
    if event.type == RunFailed.TYPE and event.source.endswith(f"/{service}"):
        return  # or a service would report for ever that it cannot handle its own report
    failure = RunFailed(
        run_id=event.subject, service=service, event_id=event.id, event_type=event.type, reason=reason[:2000]
    )
    await log.emit(service, derived_id(event.id, service, RunFailed.TYPE), failure)
