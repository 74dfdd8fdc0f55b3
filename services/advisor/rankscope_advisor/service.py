"""The advisor service: `advice.issued` for every `diagnosis.completed`."""

from collections.abc import Sequence
from functools import partial

from rankscope_advisor.advice import advise
from rankscope_advisor.playbook_files import Playbooks
from rankscope_advisor.recall import Recall
from rankscope_eventlog.consumer import Consumer
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.threads import off_loop
from rankscope_report.incident import incident_report
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import AdviceIssued, DiagnosisCompleted, Record, RunDeleted, VerdictCorrected, derived_id
from rankscope_schemas.report import EarlierFailure, Report
from rankscope_store import ledger, outbox, reports
from rankscope_store.database import Database
from rankscope_store.tables.advisor import advice, advisor_blames, advisor_ledger, advisor_outbox


def advisor_consumer(log: EventLog, database: Database, playbooks: Playbooks | None = None) -> Consumer:
    return Consumer(
        "advisor", [DiagnosisCompleted.TYPE, VerdictCorrected.TYPE], partial(_handle, log, database, playbooks)
    )


def _issue(
    diagnosis: DiagnosisCompleted, playbooks: Playbooks | None, earlier: Sequence[EarlierFailure]
) -> AdviceIssued:
    advised = advise(diagnosis, playbooks, earlier)
    document = None if diagnosis.verdict.cause is Cause.HEALTHY else incident_report(Report.of(diagnosis, advised))
    return AdviceIssued(run_id=diagnosis.run_id, revision=diagnosis.revision, incident_report=document, **dict(advised))


async def forget_run(database: Database, run_id: str) -> None:
    async with database.writing("advisor", run_id) as connection:
        await ledger.forget(connection, run_id, advice, advisor_outbox, advisor_ledger, advisor_blames)


async def _handle(log: EventLog, database: Database, playbooks: Playbooks | None, record: Record) -> None:
    run_id, recall = record.event.subject, Recall(log, database)
    if record.event.type == RunDeleted.TYPE:
        await forget_run(database, run_id)
        return
    if record.event.type == VerdictCorrected.TYPE:
        await recall.note_correction(record)
        return

    diagnosis = await log.unwrap(record.event, DiagnosisCompleted)
    issued = await off_loop(_issue, diagnosis, playbooks, await recall.earlier_failures(record, diagnosis))
    event = await log.wrap("advisor", derived_id(record.event.id, AdviceIssued.TYPE), issued)
    async with database.writing("advisor", run_id) as connection:
        if not await reports.has_advice(connection, run_id, issued.revision):
            await reports.add_advice(connection, issued)
            await outbox.enqueue(connection, advisor_outbox, event)
    await outbox.flush(database, advisor_outbox, run_id, log.publish)
