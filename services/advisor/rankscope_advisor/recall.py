"""What the advisor remembers of earlier runs.

It keeps its own table of blames, for the API's may lag: of two runs in quick succession, the second must see the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rankscope_catalog.aliases import aliases_of, stem_of
from rankscope_catalog.involvement import Involvement, RunOnNodes, involvement_of
from rankscope_catalog.recurrence import earlier_failures, failures
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import DiagnosisCompleted, Record, RunDeleted, RunSubmitted, VerdictCorrected
from rankscope_schemas.node_history import Blame
from rankscope_schemas.report import Correction, EarlierFailure
from rankscope_store import ledger, node_records, observations
from rankscope_store.blames import blames_before, replace_blames
from rankscope_store.database import Database
from rankscope_store.ledger import Entry
from rankscope_store.tables.advisor import advisor_blames, advisor_ledger


@dataclass(frozen=True)
class Recall:
    log: EventLog
    database: Database

    async def note_correction(self, record: Record) -> None:
        correction = (await self.log.unwrap(record.event, VerdictCorrected)).made_at(record.event.time)
        await self._note(record, correction.model_dump(mode="json"))

    async def note_diagnosis(self, record: Record, diagnosis: DiagnosisCompleted) -> RunOnNodes | None:
        """Returns what it says of nodes."""
        if diagnosis.job.simulated:
            return None
        submitted = await self.log.last_of(RunSubmitted, diagnosis.run_id) or record
        involvement = involvement_of(diagnosis).model_copy(update={"hosts": []})
        notes = {
            "revision": diagnosis.revision,
            "submitted_at": submitted.event.time.isoformat(),
            "involvement": involvement.model_dump(mode="json"),
        }
        await self._note(record, notes)
        return involvement.on_nodes(diagnosis.run_id, submitted.event.time, None)

    async def earlier_failures(self, record: Record, diagnosis: DiagnosisCompleted) -> list[EarlierFailure]:
        """Of the hosts that it blames."""
        run = await self.note_diagnosis(record, diagnosis)  # first, so that a replica on the next run sees this one
        if not run or not run.blames or await self.log.last_of(VerdictCorrected, diagnosis.run_id):
            return []
        return [failure for blame in run.blames for failure in earlier_failures(blame, await self._before(blame))]

    async def _note(self, record: Record, notes: dict[str, Any]) -> None:
        run_id = record.event.subject
        async with self.database.writing("advisor", run_id) as connection:
            await ledger.note(connection, advisor_ledger, record, notes)
            blames = _fold(run_id, await ledger.entries(connection, advisor_ledger, run_id))
            await replace_blames(connection, advisor_blames, run_id, blames)

    async def _before(self, blame: Blame) -> list[Blame]:
        stem = stem_of(blame.node)
        async with self.database.reading() as connection:
            alike = await blames_before(connection, advisor_blames, stem, blame.at)
            # A host that was never blamed can still make a short name ambiguous.
            others = [*await node_records.tallies(connection, stem), *await observations.sightings(connection, stem)]
        aliases = aliases_of(blame.node, [*others, *(one.node for one in alike)])
        before = [one for one in alike if one.node in aliases and one.run_id != blame.run_id]
        # The runs of this same failure are never named, and a node's fault can end hundreds at once.
        same = {one.run_id for failure in failures([*before, blame]) if blame in failure for one in failure}
        return [one for one in before if one.run_id in same or await self._stands(one)]

    async def _stands(self, blame: Blame) -> bool:
        """The log is asked, as a replica may still be on its way to note a deletion or a correction."""
        if await self.log.last_of(RunDeleted, blame.run_id):
            return False
        return blame.by_operator or not await self.log.last_of(VerdictCorrected, blame.run_id)


def _fold(run_id: str, entries: Sequence[Entry]) -> list[Blame]:
    diagnoses = [entry.notes for entry in entries if entry.type == DiagnosisCompleted.TYPE]
    corrections = [entry.notes for entry in entries if entry.type == VerdictCorrected.TYPE]
    if not diagnoses:
        return []
    latest = max(diagnoses, key=lambda notes: notes["revision"])
    run = Involvement.model_validate(latest["involvement"]).on_nodes(
        run_id,
        datetime.fromisoformat(latest["submitted_at"]),
        Correction.model_validate(corrections[-1]) if corrections else None,
    )
    return run.blames if run else []
