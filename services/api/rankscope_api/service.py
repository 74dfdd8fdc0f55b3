"""What the API does with the log and the tables, apart from HTTP."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import IO, TypeVar

from rankscope_api.baselines import deltas_of
from rankscope_api.forms import Description
from rankscope_api.problems import Problem
from rankscope_api.projection import project, project_observation
from rankscope_api.run_ids import submission_ids
from rankscope_eventlog.consumer import Consumer
from rankscope_eventlog.log import EventLog, describe_blob
from rankscope_report.incident import incident_report, with_deltas
from rankscope_report.pages.run import RunView
from rankscope_schemas.events import (
    EVENT_TYPES,
    BaselinePinned,
    DiagnosisRequested,
    Event,
    EvidenceRead,
    EvidenceReceived,
    NodeObserved,
    Record,
    RetryRequested,
    RunData,
    RunDeleted,
    RunSubmitted,
    VerdictCorrected,
    derived_id,
    fresh_id,
)
from rankscope_schemas.report import Advice, Report, Retry
from rankscope_schemas.runs import DeadLetter, Run
from rankscope_schemas.simulation import Simulation
from rankscope_store import history, ledger
from rankscope_store.database import Database
from rankscope_store.history import HistoryRow
from rankscope_store.reports import find_incident_report, find_picture, find_report
from rankscope_store.runs import find_run
from rankscope_store.tables.api import api_ledger

_WITHDRAWN = Advice(retry=Retry(reason="An operator overruled the verdict, so the advice on it is withdrawn."))

Request = TypeVar("Request", RunSubmitted, EvidenceReceived, VerdictCorrected)


def no_such_run(run_id: str) -> Problem:
    return Problem(404, f"there is no run {run_id}")


def require_report(run: Run) -> None:
    if not run.revision:
        raise Problem(409, f"run {run.id} has no report: {run.error or 'it is still pending'}")


@dataclass(frozen=True)
class ApiService:
    log: EventLog
    database: Database
    stopping: asyncio.Event

    def consumer(self) -> Consumer:
        return Consumer("api", EVENT_TYPES, self.handle)

    def observations_consumer(self, observations: EventLog) -> Consumer:
        return Consumer("api", [NodeObserved.TYPE], partial(project_observation, observations, self.database))

    async def handle(self, record: Record) -> None:
        """Also called by the request that published the event, so that its caller sees the effect at once."""
        await project(self.log, self.database, record)
        if record.event.type == RunSubmitted.TYPE:
            submitted = await self.log.unwrap(record.event, RunSubmitted)
            if submitted.pack or submitted.simulation:
                first = submitted.model_dump(include={"run_id", "pack", "simulation", "targets"})
                received = EvidenceReceived.model_validate(first)
                await self._record(derived_id(record.event.id, EvidenceReceived.TYPE), received)

    async def submit(
        self, description: Description, evidence: IO[bytes] | Simulation, idempotency_key: str | None
    ) -> str:
        event_id, run_id = submission_ids(idempotency_key or fresh_id())
        if await self.log.last_of(RunDeleted, run_id):
            raise Problem(410, "the run that was submitted with this Idempotency-Key has been deleted", id=run_id)
        described = {"run_id": run_id, **description.model_dump(include=set(Description.model_fields))}
        if isinstance(evidence, Simulation):
            await self._accept(event_id, RunSubmitted(source="simulation", simulation=evidence, **described))
        else:
            blob = await asyncio.to_thread(describe_blob, run_id, evidence)
            await self._accept(event_id, RunSubmitted(pack=blob, **described), evidence)
        return run_id

    async def add_evidence(
        self, run_id: str, pack: IO[bytes], idempotency_key: str | None, targets: Mapping[str, float] | None = None
    ) -> None:
        event_id = derived_id(EvidenceReceived.TYPE, run_id, idempotency_key) if idempotency_key else fresh_id()
        blob = await asyncio.to_thread(describe_blob, run_id, pack)
        await self._accept(event_id, EvidenceReceived(run_id=run_id, pack=blob, targets=dict(targets or {})), pack)

    async def correct(self, correction: VerdictCorrected, idempotency_key: str | None) -> None:
        event_id = derived_id(correction.TYPE, correction.run_id, idempotency_key) if idempotency_key else fresh_id()
        await self._accept(event_id, correction)

    async def rediagnose(self, run_id: str, idempotency_key: str | None) -> None:
        event_id = derived_id(DiagnosisRequested.TYPE, run_id, idempotency_key) if idempotency_key else fresh_id()
        await self._record(event_id, DiagnosisRequested(run_id=run_id, uploads=await self._read_uploads(run_id)))

    async def _read_uploads(self, run_id: str) -> list[str]:
        """Of a feed's, only the latest. One that ingest gave up on is left to its dead letter."""
        reads = [record.event.data for record in await self.log.all_of(EvidenceRead, run_id)]
        feeds = {str(read.get("upload")): read.get("feed") for read in reads}
        received = (record.event.id for record in await self.log.all_of(EvidenceReceived, run_id))
        latest = {(str(feeds[one]), "" if feeds[one] else one): one for one in dict.fromkeys(received) if one in feeds}
        return list(latest.values())

    async def retry(self, letter: DeadLetter) -> None:
        """The id follows from the letter's, so asking twice is asking once."""
        retry = RetryRequested.model_validate(dict(letter) | {"letter": letter.id})
        await self._record(derived_id(letter.id, RetryRequested.TYPE), retry)

    async def _accept(self, event_id: str, request: Request, pack: IO[bytes] | None = None) -> None:
        """Publishes a request, unless it repeats one. The log forgets ids after a while, so the ledger is asked too."""
        earlier = [entry.sequence for entry in await self._entries(request.run_id) if entry.event_id == event_id]
        record = await self.log.get(earlier[0]) if earlier else None
        if not record:
            if pack and not isinstance(request, VerdictCorrected) and request.pack:
                await self.log.backend.put_blob(request.pack.key, pack)
            record = await self.log.emit("api", event_id, request)
        if await self.log.unwrap(record.event, type(request)) != request:
            raise Problem(422, "this Idempotency-Key was already used for a different request", id=request.run_id)
        await self.handle(record)

    async def delete(self, run_id: str) -> None:
        await self.run(run_id)
        await self._record(derived_id(run_id, RunDeleted.TYPE), RunDeleted(run_id=run_id))
        await self.log.purge(run_id)

    async def pin(self, run: HistoryRow, pinned: bool) -> None:
        async with self.database.reading() as connection:
            present = await history.pinned_row(connection, run.group)
        if pinned != bool(present and present.run_id == run.run_id):
            pin = BaselinePinned(run_id=run.run_id, pinned=pinned, **dict(run.group))
            await self.handle(await self.log.emit("api", fresh_id(), pin))

    async def _record(self, event_id: str, data: RunData) -> None:
        if all(entry.event_id != event_id for entry in await self._entries(data.run_id)):
            await project(self.log, self.database, await self.log.emit("api", event_id, data))

    async def run(self, run_id: str) -> Run:
        async with self.database.reading() as connection:
            run = await find_run(connection, run_id)
        if not run:
            raise no_such_run(run_id)
        return run

    async def report(self, run: Run) -> Report:
        require_report(run)
        async with self.database.reading() as connection:
            report = await find_report(connection, run.id, run.revision)
        if not report:  # it was deleted just now
            raise no_such_run(run.id)
        return (
            report.model_copy(update={**dict(_WITHDRAWN), "correction": run.correction}) if run.correction else report
        )

    async def view(self, run: Run) -> RunView:
        report = await self.report(run)
        async with self.database.reading() as connection:
            picture = await find_picture(connection, run.id, run.revision)
            return RunView(report, picture, run, await deltas_of(connection, run.id))

    async def incident_report(self, run: Run) -> str:
        """The one that the advisor stored, with today's deltas. A healthy or a corrected run gets one now."""
        require_report(run)
        async with self.database.reading() as connection:
            stored = None if run.correction else await find_incident_report(connection, run.id, run.revision)
            deltas = await deltas_of(connection, run.id)
        return with_deltas(stored or await asyncio.to_thread(incident_report, await self.report(run)), deltas)

    async def events(self, run: Run) -> list[Event]:
        records = [await self.log.get(entry.sequence) for entry in await self._entries(run.id)]
        return [record.event for record in records if record]

    async def _entries(self, run_id: str) -> list[ledger.Entry]:
        async with self.database.reading() as connection:
            return await ledger.entries(connection, api_ledger, run_id)
