"""Keeps the runs and their history. A run's rows are worked out afresh from all its events, whatever their order."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from rankscope_api.standings import replace_run
from rankscope_catalog.involvement import Involvement, RunOnNodes, involvement_of
from rankscope_eventlog.log import EventLog
from rankscope_report.outcomes import outcome_of, setup_of
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import (
    AdviceIssued,
    BaselinePinned,
    DiagnosisCompleted,
    Event,
    EvidenceReceived,
    NodeHeld,
    NodeObserved,
    NodeReleased,
    Record,
    RunDeleted,
    RunFailed,
    RunSubmitted,
    VerdictCorrected,
)
from rankscope_schemas.history import Setup
from rankscope_schemas.runs import Run
from rankscope_store import history, ledger, node_records, observations
from rankscope_store.database import Database
from rankscope_store.history import HistoryRow
from rankscope_store.ledger import Entry
from rankscope_store.runs import find_run, remove_run, save_run
from rankscope_store.tables.api import api_ledger


async def project(log: EventLog, database: Database, record: Record) -> None:
    if record.event.type == BaselinePinned.TYPE:
        pin = await log.unwrap(record.event, BaselinePinned)
        async with database.writing("api", pin.key) as connection:
            await history.add_pin(connection, record, pin)
    elif record.event.type not in (NodeHeld.TYPE, NodeReleased.TYPE):
        await _project_run(log, database, record)


async def project_observation(log: EventLog, database: Database, record: Record) -> None:
    observed = await log.unwrap(record.event, NodeObserved)
    async with database.writing("api", observed.subject) as connection:
        await observations.keep_latest(connection, observed, record.sequence)


async def _project_run(log: EventLog, database: Database, record: Record) -> None:
    run_id = record.event.subject
    notes = await _notes_on(log, record.event)
    async with database.writing("api", run_id) as connection:
        if record.event.type == RunDeleted.TYPE:
            await remove_run(connection, run_id)
            await replace_run(database, connection, run_id, None)
            await node_records.replace_run(database, connection, run_id, None)
            await ledger.forget(connection, run_id, api_ledger)
        elif any(entry.type == RunDeleted.TYPE for entry in await ledger.entries(connection, api_ledger, run_id)):
            return
        await ledger.note(connection, api_ledger, record, notes or {})
        if notes is not None and (state := _fold(run_id, await ledger.entries(connection, api_ledger, run_id))):
            run, shown = state
            before = await find_run(connection, run_id)
            if before and shown and "health_score" not in shown:  # older notes lack it, and a migration filled the row
                run = run.model_copy(update={"health_score": before.health_score})
            named = [culprit.host for culprit in run.correction.culprits if culprit.host] if run.correction else []
            await save_run(connection, run, [] if run.simulated else [*shown.get("hosts", []), *named])
            if run.workload and run.revision > (before.revision if before else 0):
                await replace_run(database, connection, run_id, _in_history(run, shown))
            if shown:
                await node_records.replace_run(database, connection, run_id, _on_nodes(run, shown))


async def _notes_on(log: EventLog, event: Event) -> dict[str, Any] | None:
    """What `_fold` needs of an event; None if it has no bearing on the run's row."""
    match event.type:
        case RunSubmitted.TYPE:
            submitted = await log.unwrap(event, RunSubmitted)
            notes = submitted.model_dump(include={"name", "workload", "labels"})
            return notes | {"time": event.time.isoformat(), "simulated": submitted.source == "simulation"}
        case EvidenceReceived.TYPE:
            return {}
        case DiagnosisCompleted.TYPE:
            diagnosis = await log.unwrap(event, DiagnosisCompleted)
            hosts = {*diagnosis.job.hosts, *(culprit.host for culprit in diagnosis.verdict.culprits if culprit.host)}
            notes = diagnosis.model_dump(mode="json", include={"revision", "uploads", "verdict"})
            return notes | {
                "job_id": diagnosis.job.job_id,
                "health_score": diagnosis.health.score,
                "hosts": sorted(hosts),
                "started_at": diagnosis.job.started_at,
                "outcome": outcome_of(event.subject, diagnosis).model_dump(mode="json") | {"slow": diagnosis.job.slow},
                "setup": setup_of(diagnosis.job).model_dump(),
                "involvement": involvement_of(diagnosis).model_dump(mode="json"),
            }
        case VerdictCorrected.TYPE:
            return (await log.unwrap(event, VerdictCorrected)).made_at(event.time).model_dump(mode="json")
        case AdviceIssued.TYPE:
            return {"revision": (await log.unwrap(event, AdviceIssued)).revision}
        case RunFailed.TYPE:
            return (await log.unwrap(event, RunFailed)).model_dump(
                include={"service", "reason", "bad_input", "uploads"}
            )
    return None


def _fold(run_id: str, entries: Sequence[Entry]) -> tuple[Run, dict[str, Any]] | None:
    """The run and the notes on the report that it shows, once its submission is known."""
    seen: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        seen[entry.type].append(entry)
    if not seen[RunSubmitted.TYPE]:
        return None
    submitted, uploads = seen[RunSubmitted.TYPE][0].notes, seen[EvidenceReceived.TYPE]
    advised = {entry.notes["revision"] for entry in seen[AdviceIssued.TYPE]}
    reports = (entry.notes for entry in seen[DiagnosisCompleted.TYPE] if entry.notes["revision"] in advised)
    shown: dict[str, Any] = max(reports, key=lambda notes: notes["revision"], default={})

    row = {"id": run_id, "submitted_at": submitted["time"], "status": "pending"} | submitted
    if shown:
        row |= shown | {"cause": shown["verdict"]["cause"]}
        row["simulated"] |= shown["outcome"]["simulated"]
    if corrections := seen[VerdictCorrected.TYPE]:
        row |= {"correction": corrections[-1].notes, "cause": corrections[-1].notes["cause"] or Cause.INCONCLUSIVE}
    if shown and _covers(shown["uploads"], uploads):
        row["status"] = "done"
    elif failures := [entry.notes for entry in seen[RunFailed.TYPE] if _stands(entry, uploads)]:
        row |= {"status": "failed", "error": failures[-1]["reason"], "bad_input": failures[-1]["bad_input"]}
    return Run.model_validate(row), shown


def _on_nodes(run: Run, shown: dict[str, Any]) -> RunOnNodes | None:
    if run.simulated or "involvement" not in shown:  # which notes from before node history lack
        return None
    return Involvement.model_validate(shown["involvement"]).on_nodes(run.id, run.submitted_at, run.correction)


def _in_history(run: Run, shown: dict[str, Any]) -> tuple[HistoryRow, Setup]:
    started_at = run.submitted_at
    if shown["started_at"] and not run.simulated:  # the simulator's dates are made up
        with suppress(ValueError):  # a date with no year
            # The first dated line may be a step's end, so its seconds tell the job's speed and not its turn.
            started_at = datetime.fromisoformat(shown["started_at"]).replace(second=0, microsecond=0, tzinfo=UTC)
    row = shown["outcome"] | run.model_dump(include={"name", "workload", "simulated", "submitted_at"})
    row |= {"started_at": started_at, "standing": "unmeasured", "best": {}}
    return HistoryRow.model_validate(row), Setup.model_validate(shown["setup"])


def _covers(upload_ids: Sequence[str], uploads: Sequence[Entry]) -> bool:
    return {upload.event_id for upload in uploads} <= set(upload_ids)


def _stands(failure: Entry, uploads: Sequence[Entry]) -> bool:
    """A later upload gives a run another chance. And where ingest fails, diagnose goes on with the other uploads."""
    if failure.notes["uploads"]:
        return _covers(failure.notes["uploads"], uploads)
    return failure.notes["service"] != "ingest" and all(upload.sequence < failure.sequence for upload in uploads)
