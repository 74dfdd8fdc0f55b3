"""Keeps the runs and their history. A run's rows are worked out afresh from all its events, whatever their order."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from rankscope_api.progress import Seen, letters_of, status_of
from rankscope_api.standings import replace_run
from rankscope_catalog.involvement import Involvement, RunOnNodes, involvement_of
from rankscope_eventlog.log import EventLog
from rankscope_report.outcomes import outcome_of, setup_of
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import (
    AdviceIssued,
    BaselinePinned,
    DiagnosisCompleted,
    DiagnosisRequested,
    Event,
    EvidenceReceived,
    NodeHeld,
    NodeObserved,
    NodeReleased,
    Record,
    RetryRequested,
    RetrySucceeded,
    RunDeleted,
    RunFailed,
    RunSubmitted,
    VerdictCorrected,
    is_about_reading,
)
from rankscope_schemas.history import Setup
from rankscope_schemas.runs import Run
from rankscope_store import history, ledger, node_records, observations
from rankscope_store.database import Database
from rankscope_store.dead_letters import replace_letters
from rankscope_store.history import HistoryRow
from rankscope_store.ledger import Entry
from rankscope_store.runs import find_run, remove_run, save_run
from rankscope_store.tables.api import api_ledger

_ABOUT_LETTERS = (RunFailed.TYPE, RetryRequested.TYPE, RetrySucceeded.TYPE, RunDeleted.TYPE)
_MIGRATED = ("health_score", "rules_version")  # older notes lack these, and a migration filled the row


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
        if notes is None and record.event.type != RunDeleted.TYPE:
            return
        seen: dict[str, list[Entry]] = defaultdict(list)
        for entry in await ledger.entries(connection, api_ledger, run_id):
            seen[entry.type].append(entry)
        if record.event.type in _ABOUT_LETTERS:
            await replace_letters(connection, run_id, letters_of(run_id, seen))
        if seen[RunSubmitted.TYPE]:
            run, shown = _fold(run_id, seen)
            before = await find_run(connection, run_id)
            if before and shown:
                run = run.model_copy(update={key: getattr(before, key) for key in _MIGRATED if key not in shown})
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
        case DiagnosisRequested.TYPE:
            await log.unwrap(event, DiagnosisRequested)  # nothing would ever answer a malformed one
            return {}
        case DiagnosisCompleted.TYPE:
            diagnosis = await log.unwrap(event, DiagnosisCompleted)
            hosts = {*diagnosis.job.hosts, *(culprit.host for culprit in diagnosis.verdict.culprits if culprit.host)}
            notes = diagnosis.model_dump(
                mode="json", include={"revision", "uploads", "requests", "rules_version", "verdict"}
            )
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
            failure = await log.unwrap(event, RunFailed)
            notes = failure.model_dump(exclude={"version", "blobs", "run_id"})
            return notes | {"is_dead_letter": failure.is_dead_letter, "set_aside_at": _in_utc(event)}
        case RetryRequested.TYPE:
            retry = await log.unwrap(event, RetryRequested)
            return {"letter": retry.letter, "reads": is_about_reading(retry)}
        case RetrySucceeded.TYPE:
            return {"letter": (await log.unwrap(event, RetrySucceeded)).letter}
    return None


def _in_utc(event: Event) -> str:
    return event.time.astimezone(UTC).isoformat()


def _fold(run_id: str, seen: Seen) -> tuple[Run, dict[str, Any]]:
    """The run, and the notes on the report that it shows."""
    submitted = seen[RunSubmitted.TYPE][0].notes
    advised = {entry.notes["revision"] for entry in seen[AdviceIssued.TYPE]}
    reports = (entry.notes for entry in seen[DiagnosisCompleted.TYPE] if entry.notes["revision"] in advised)
    shown: dict[str, Any] = max(reports, key=lambda notes: notes["revision"], default={})

    row = {"id": run_id, "submitted_at": submitted["time"], "dead_letters": letters_of(run_id, seen)} | submitted
    if shown:
        row |= shown | {"cause": shown["verdict"]["cause"]}
        row["simulated"] |= shown["outcome"]["simulated"]
    if corrections := seen[VerdictCorrected.TYPE]:
        row |= {"correction": corrections[-1].notes, "cause": corrections[-1].notes["cause"] or Cause.INCONCLUSIVE}
    return Run.model_validate(row | status_of(seen, shown)), shown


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
