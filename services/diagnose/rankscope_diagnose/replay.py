"""Rebuilds diagnose's tables from recorded events. It takes each diagnosis as the log has it, and makes none."""

from functools import partial

from rankscope_diagnose.uploads import UPLOAD_EVENTS, notes_on
from rankscope_eventlog.consumer import Consumer
from rankscope_eventlog.errors import Unprocessable
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import DiagnosisCompleted, Record, RunDeleted
from rankscope_store import ledger, reports
from rankscope_store.database import Database
from rankscope_store.published import drop_from_outbox
from rankscope_store.tables.diagnose import diagnose_ledger, diagnose_outbox, diagnoses, findings


def diagnose_projection(log: EventLog, database: Database) -> Consumer:
    types = {*UPLOAD_EVENTS, DiagnosisCompleted.TYPE, RunDeleted.TYPE}
    return Consumer("diagnose", types, partial(_project, log, database))


async def _project(log: EventLog, database: Database, record: Record) -> None:
    event = record.event
    if event.type == RunDeleted.TYPE:
        async with database.writing("diagnose", event.subject) as connection:
            await ledger.forget(connection, event.subject, diagnose_ledger, diagnose_outbox, diagnoses, findings)
    elif event.type == DiagnosisCompleted.TYPE:
        completed = await log.unwrap(event, DiagnosisCompleted)
        async with database.writing("diagnose", event.subject) as connection:
            await drop_from_outbox(connection, diagnose_outbox, event)
            if await reports.has_diagnosis(connection, event.id):
                return
            if await reports.has_revision(connection, completed.run_id, completed.revision):
                raise Unprocessable(f"revision {completed.revision} was made twice, as by a server on empty tables")
            await reports.add_diagnosis(connection, event.id, completed)
    elif notes := notes_on(event):
        async with database.writing("diagnose", event.subject) as connection:
            await ledger.note(connection, diagnose_ledger, record, notes)
