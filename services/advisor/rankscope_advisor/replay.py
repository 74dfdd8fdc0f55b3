"""Rebuilds the advisor's tables from recorded events. It gives no advice, and posts nothing."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import delete, insert, select

from rankscope_advisor.notify import claims, notify_consumer
from rankscope_advisor.notify.messages import Message, hold_message, is_worth_telling, verdict_message
from rankscope_advisor.notify.service import OLDEST
from rankscope_advisor.recall import Recall
from rankscope_advisor.service import forget_run
from rankscope_eventlog.backlog import first_use
from rankscope_eventlog.consumer import Consumer
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import (
    AdviceIssued,
    DiagnosisCompleted,
    NodeHeld,
    Record,
    RunDeleted,
    RunSubmitted,
    VerdictCorrected,
)
from rankscope_store import reports
from rankscope_store.database import Database
from rankscope_store.published import drop_from_outbox
from rankscope_store.tables.advisor import advisor_outbox, notifications


def advisor_projection(log: EventLog, database: Database) -> Consumer:
    types = {DiagnosisCompleted.TYPE, VerdictCorrected.TYPE, AdviceIssued.TYPE, RunDeleted.TYPE}
    return Consumer("advisor", types, partial(_project, log, database))


async def _project(log: EventLog, database: Database, record: Record) -> None:
    event = record.event
    match event.type:
        case RunDeleted.TYPE:
            await forget_run(database, event.subject)
        case VerdictCorrected.TYPE:
            await Recall(log, database).note_correction(record)
        case DiagnosisCompleted.TYPE:
            await Recall(log, database).note_diagnosis(record, await log.unwrap(event, DiagnosisCompleted))
        case AdviceIssued.TYPE:
            issued = await log.unwrap(event, AdviceIssued)
            async with database.writing("advisor", event.subject) as connection:
                await drop_from_outbox(connection, advisor_outbox, event)
                if not await reports.has_advice(connection, issued.run_id, issued.revision):
                    await reports.add_advice(connection, issued)


async def webhook_projection(log: EventLog, database: Database) -> Consumer:
    """No event says what was posted. The notifier's queue says what it is done with, and that counts as posted."""
    notifier = notify_consumer(log, database, url="")
    if not (settled := await log.backend.settled_up_to(notifier.queue)):
        return replace(notifier, types={RunDeleted.TYPE}, handle=partial(_forget, database))
    since = await first_use(log.backend, notifier.queue, datetime.now(UTC))

    async def project(record: Record) -> None:
        event = record.event
        was_news = event.news_time >= max(since, event.time - OLDEST)
        if event.type == RunDeleted.TYPE:
            await _forget(database, record)
        elif record.sequence <= settled and was_news and (told := await _told(log, record)):
            await _note_as_posted(database, told)

    return replace(notifier, types={*notifier.types, RunDeleted.TYPE}, handle=project)


async def _forget(database: Database, record: Record) -> None:
    await claims.forget(database, record.event.subject)


async def _told(log: EventLog, record: Record) -> Message | None:
    """Without the run's name, on which the gist does not depend."""
    event = record.event
    if event.type == NodeHeld.TYPE:
        return hold_message(event.id, record.sequence, await log.unwrap(event, NodeHeld))
    if not is_worth_telling(diagnosis := await log.unwrap(event, DiagnosisCompleted)):
        return None
    return verdict_message(event.id, diagnosis, RunSubmitted(run_id=event.subject))


async def _note_as_posted(database: Database, message: Message) -> None:
    key = {"subject": message.subject, "topic": message.topic}
    async with database.writing("notify", message.subject) as connection:
        if (await connection.scalar(select(notifications.c.version).filter_by(**key)) or 0) < message.version:
            await connection.execute(delete(notifications).filter_by(**key))
            await connection.execute(insert(notifications).values(**key, version=message.version, gist=message.gist))
