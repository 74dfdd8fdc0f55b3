"""The diagnose service: once all of a run's uploads are read, a new revision and `diagnosis.completed`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_diagnose.diagnosis import RULES_VERSION, diagnose
from rankscope_diagnose.merging import merge
from rankscope_diagnose.uploads import (
    ENDS_OF_READING,
    UPLOAD_EVENTS,
    Upload,
    finished_uploads,
    not_replaced,
    notes_on,
    requests_of,
    targets_of,
)
from rankscope_eventlog.consumer import LONG_WORK_S, Consumer
from rankscope_eventlog.errors import Unprocessable
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.parts import Data
from rankscope_eventlog.threads import off_loop
from rankscope_schemas.events import (
    EVENT_TYPES,
    DiagnosisCompleted,
    DiagnosisRequested,
    Event,
    EvidenceRead,
    FactsObserved,
    Record,
    RunDeleted,
    RunFailed,
    derived_id,
)
from rankscope_schemas.facts import Observations
from rankscope_schemas.report import Input
from rankscope_store import ledger, outbox, reports
from rankscope_store.database import Database
from rankscope_store.tables.diagnose import diagnose_ledger, diagnose_outbox, diagnoses, findings

_MOST_REASONS = 5
_LARGE_BATCHES = 3  # in one upload: over 10,000 facts, which take a second or so


def diagnose_consumers(log: EventLog, database: Database) -> list[Consumer]:
    """Large runs have a lane of their own. It takes only an upload's last event, so one replica gets the work."""
    service = _Service(log, database)
    return [
        Consumer("diagnose", UPLOAD_EVENTS, service.handle, concurrency=2),
        Consumer("diagnose", ENDS_OF_READING, service.handle_large, lane="large", longest_s=LONG_WORK_S),
    ]


@dataclass(frozen=True)
class _Task:
    """A diagnosis that is due. Its id is made of the uploads, the requests and the rules' version: it is due once."""

    event_id: str
    uploads: list[Upload]
    targets: dict[str, float]
    revision: int
    requests: list[str]
    is_rediagnosis: bool  # it was asked for, and no upload has come since

    @property
    def is_large(self) -> bool:
        return any(len(upload.batches_at) >= _LARGE_BATCHES for upload in self.uploads)


@dataclass(frozen=True)
class _Service:
    log: EventLog
    database: Database

    async def handle(self, record: Record) -> None:
        run_id = record.event.subject
        if record.event.type == RunDeleted.TYPE:
            async with self.database.writing("diagnose", run_id) as connection:
                await ledger.forget(connection, run_id, diagnose_ledger, diagnose_outbox, diagnoses, findings)
        elif notes_on(record.event):
            await self._advance(record.event, [record], even_if_large=False)

    async def handle_large(self, record: Record) -> None:
        event = record.event
        if event.type == RunDeleted.TYPE:
            await self.handle(record)
        elif notes_on(event) and await self._has_large_upload(event.subject):
            # The other lane may not have noted them yet.
            records = [one for kind in UPLOAD_EVENTS for one in await self.log.all_of(EVENT_TYPES[kind], event.subject)]
            await self._advance(event, records, even_if_large=True)

    async def _has_large_upload(self, run_id: str) -> bool:
        reads = await self.log.all_of(EvidenceRead, run_id)
        return any(len(notes["batches"]) >= _LARGE_BATCHES for _, notes in _noted(reads))

    async def _advance(self, trigger: Event, records: Sequence[Record], even_if_large: bool) -> None:
        run_id = trigger.subject
        async with self.database.writing("diagnose", run_id) as connection:
            for record, notes in _noted(records):
                await ledger.note(connection, diagnose_ledger, record, notes)
            task = await _due(connection, run_id)
        while task and (even_if_large or not task.is_large):
            task = await self._carry_out(task, trigger)
        await outbox.flush(self.database, diagnose_outbox, run_id, self.log.publish)

    async def _carry_out(self, task: _Task, trigger: Event) -> _Task | None:
        """Works without the lock, and commits only if the task is still the one due. Otherwise returns that one."""
        run_id, upload_ids = trigger.subject, [upload.id for upload in task.uploads]
        read = [
            await self._observations(upload, task.uploads.index(upload) + 1) for upload in not_replaced(task.uploads)
        ]
        observations = await off_loop(merge, read)
        if not observations.facts and all(state.state == "failed" for state in observations.inputs):
            failure = _nothing_readable(trigger, task, observations.inputs)
            await self.log.emit("diagnose", derived_id(task.event_id, RunFailed.TYPE), failure)
            return None

        diagnosis = await off_loop(diagnose, observations, task.targets)
        completed = DiagnosisCompleted(
            run_id=run_id,
            revision=task.revision,
            uploads=upload_ids,
            rules_version=RULES_VERSION,
            requests=task.requests,
            evidence_at=await self._evidence_at(task),
            **dict(diagnosis),
        )
        event = await self.log.wrap("diagnose", task.event_id, completed)
        async with self.database.writing("diagnose", run_id) as connection:
            if (due := await _due(connection, run_id)) != task:
                return due
            await reports.add_diagnosis(connection, event.id, completed)
            await outbox.enqueue(connection, diagnose_outbox, event)
        return None

    async def _evidence_at(self, task: _Task) -> datetime | None:
        record = await self.log.get(task.uploads[-1].received_at) if task.is_rediagnosis else None
        return record.event.time if record else None

    async def _observations(self, upload: Upload, number: int) -> Observations:
        if upload.read_at is None:
            return Observations(inputs=[Input(file=f"upload {number}", state="failed", reason=upload.failure)])
        observations = Observations(inputs=(await self._fetch(upload.read_at, EvidenceRead)).inputs)
        for sequence in upload.batches_at:
            observations.facts += (await self._fetch(sequence, FactsObserved)).facts
        return observations

    async def _fetch(self, sequence: int, model: type[Data]) -> Data:
        if not (record := await self.log.get(sequence)):
            raise Unprocessable(f"the log no longer holds event {sequence} ({model.TYPE})")
        return await self.log.unwrap(record.event, model)


def _noted(records: Sequence[Record]) -> Iterator[tuple[Record, dict[str, Any]]]:
    for record in records:
        with suppress(Unprocessable):  # a malformed event is set aside in its own turn
            if notes := notes_on(record.event):
                yield record, notes


async def _due(connection: AsyncConnection, run_id: str) -> _Task | None:
    entries = await ledger.entries(connection, diagnose_ledger, run_id)
    uploads, requests = finished_uploads(entries), requests_of(entries)
    request_ids = [request.event_id for request in requests]
    id_under = partial(derived_id, *map(_reading_of, uploads), *request_ids, DiagnosisCompleted.TYPE)
    # By whichever rules: an event that comes again after an upgrade must not revise an old run, as if it were news.
    made = await connection.execute(select(diagnoses.c.event_id, diagnoses.c.rules_version).filter_by(run_id=run_id))
    if not uploads or any(event_id == id_under(rules_version) for event_id, rules_version in made):
        return None
    revision = await reports.latest_revision(connection, run_id) + 1
    again = any(one.type == DiagnosisRequested.TYPE and one.sequence > uploads[-1].received_at for one in requests)
    return _Task(id_under(RULES_VERSION), uploads, targets_of(entries), revision, request_ids, again)


def _reading_of(upload: Upload) -> str:
    """An upload counts as another one each time that it is read, also after ingest gave up on it."""
    if upload.read_at is None:
        return f"{upload.id} failed"
    return f"{upload.id} {upload.request}" if upload.request else upload.id


def _nothing_readable(trigger: Event, task: _Task, inputs: Sequence[Input]) -> RunFailed:
    return RunFailed(
        run_id=trigger.subject,
        service="diagnose",
        event_id=trigger.id,
        event_type=trigger.type,
        reason="; ".join(f"{state.file}: {state.reason}" for state in inputs[:_MOST_REASONS]) or "there are no files",
        bad_input=not any(upload.failure for upload in task.uploads),
        uploads=[upload.id for upload in task.uploads],
        requests=task.requests,
    )
