"""The advisor service: `advice.issued` for every `diagnosis.completed`."""

from functools import partial

from rankscope_advisor.advice import advise
from rankscope_advisor.playbook_files import Playbooks
from rankscope_eventlog.consumer import Consumer
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.threads import off_loop
from rankscope_report.incident import incident_report
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import AdviceIssued, DiagnosisCompleted, Record, RunDeleted, derived_id
from rankscope_schemas.report import Report
from rankscope_store import ledger, outbox, reports
from rankscope_store.database import Database
from rankscope_store.tables.advisor import advice, advisor_outbox


def advisor_consumer(log: EventLog, database: Database, playbooks: Playbooks | None = None) -> Consumer:
    return Consumer("advisor", [DiagnosisCompleted.TYPE], partial(_handle, log, database, playbooks))


def _issue(diagnosis: DiagnosisCompleted, playbooks: Playbooks | None) -> AdviceIssued:
    advised = advise(diagnosis, playbooks)
    document = None if diagnosis.verdict.cause is Cause.HEALTHY else incident_report(Report.of(diagnosis, advised))
    return AdviceIssued(run_id=diagnosis.run_id, revision=diagnosis.revision, incident_report=document, **dict(advised))


async def _handle(log: EventLog, database: Database, playbooks: Playbooks | None, record: Record) -> None:
    run_id = record.event.subject
    if record.event.type == RunDeleted.TYPE:
        async with database.writing("advisor", run_id) as connection:
            await ledger.forget(connection, run_id, advice, advisor_outbox)
        return

    diagnosis = await log.unwrap(record.event, DiagnosisCompleted)
    issued = await off_loop(_issue, diagnosis, playbooks)
    event = await log.wrap("advisor", derived_id(record.event.id, AdviceIssued.TYPE), issued)
    async with database.writing("advisor", run_id) as connection:
        if not await reports.has_advice(connection, run_id, issued.revision):
            await reports.add_advice(connection, issued)
            await outbox.enqueue(connection, advisor_outbox, event)
    await outbox.flush(database, advisor_outbox, run_id, log.publish)
