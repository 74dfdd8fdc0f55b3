"""What a queue says of an event that it sets aside, and how it takes that event up again."""

import logging
from contextlib import suppress

from pydantic import ValidationError

from rankscope_eventlog import measures
from rankscope_eventlog.errors import Unprocessable
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import (
    EVENT_TYPES,
    OBSERVATION_TYPES,
    Event,
    Record,
    RetryRequested,
    RetrySucceeded,
    RunDeleted,
    RunFailed,
    Service,
    derived_id,
)

_LONGEST_REASON = 2000

logger = logging.getLogger(__name__)


def queue_name(service: str, lane: str | None) -> str:
    return f"{service}-{lane}" if lane else service


def retry_in(event: Event, queue: str) -> RetryRequested | None:
    """The retry that the event asks of this queue."""
    if event.type == RetryRequested.TYPE:
        with suppress(ValidationError):
            retry = RetryRequested.model_validate(event.data)
            if queue_name(retry.service, retry.lane) == queue and retry.run_id == event.subject:
                return retry
    return None


async def original_of(log: EventLog, retry: RetryRequested) -> Record:
    if model := EVENT_TYPES.get(retry.event_type):
        for record in await log.all_of(model, retry.run_id):
            if record.event.id == retry.event_id:
                return record
    raise Unprocessable(f"the log no longer holds this {retry.event_type}")


async def clear(log: EventLog, request: Event, retry: RetryRequested) -> None:
    succeeded = RetrySucceeded(run_id=retry.run_id, letter=retry.letter)
    await log.emit(retry.service, derived_id(request.id, RetrySucceeded.TYPE), succeeded)


async def set_aside(log: EventLog, service: Service, lane: str | None, event: Event, reason: str) -> None:
    """If `event` is a retry, the letter is for the original, and its id is new because the retry's is."""
    queue = queue_name(service, lane)
    if event.type == RunDeleted.TYPE:  # a letter would be purged with the run
        logger.error("run %s: %s may still hold its rows, until a replay: %s", event.subject, queue, reason)
        measures.set_aside(queue, event)
        return
    if await log.last_of(RunDeleted, event.subject):
        return  # the purge took what the handler needed
    retry = retry_in(event, queue)
    failure = RunFailed(
        run_id=event.subject,
        service=service,
        lane=lane,
        event_id=retry.event_id if retry else event.id,
        event_type=retry.event_type if retry else event.type,
        reason=reason[:_LONGEST_REASON].encode(errors="replace").decode(),  # a file's name need not be UTF-8
        replaces=retry.letter if retry else None,
    )
    if _is_worth_a_letter(event):
        await log.emit(service, derived_id(event.id, queue, RunFailed.TYPE), failure)
    logger.error("run %s: %s is set aside: %s", event.subject, failure.event_type, failure.reason)
    measures.set_aside(queue, event)


def _is_worth_a_letter(event: Event) -> bool:
    if event.type in OBSERVATION_TYPES:
        return False  # the node's next one takes its place
    # Or services would report for ever that they cannot handle each other's reports.
    # One with `uploads` is no such report, but a run's outcome, without which the run would stay pending.
    is_about_a_failure = event.type == RunFailed.TYPE and event.data.get("event_type") == RunFailed.TYPE
    return not is_about_a_failure or bool(event.data.get("uploads"))
