"""Decides from the ledger whether all of a run's uploads have been read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rankscope_schemas.events import Event, EvidenceRead, EvidenceReceived, FactsObserved, RunFailed
from rankscope_store.ledger import Entry

UPLOAD_EVENTS = (EvidenceReceived.TYPE, FactsObserved.TYPE, EvidenceRead.TYPE, RunFailed.TYPE)


@dataclass(frozen=True)
class Upload:
    """Where in the log an upload's facts are. If ingest gave up on it, `failure` says why and there are none."""

    id: str
    read_at: int | None = None
    batches_at: tuple[int, ...] = ()
    failure: str | None = None
    feed: str | None = None


def notes_on(event: Event) -> dict[str, Any] | None:
    """None for an event that is not about an upload."""
    if event.type == EvidenceReceived.TYPE:
        return {"upload": event.id, "targets": event.data.get("targets", {})}
    if event.type == RunFailed.TYPE:
        failure = RunFailed.model_validate(event.data)
        gave_up = failure.service == "ingest" and failure.event_type == EvidenceReceived.TYPE
        return {"upload": failure.event_id, "reason": failure.reason} if gave_up else None
    return {"upload": event.data["upload"], "batches": event.data.get("batches", []), "feed": event.data.get("feed")}


def not_replaced(uploads: Sequence[Upload]) -> list[Upload]:
    """A feed's latest upload takes the place of its first."""
    return list({(upload.feed, None if upload.feed else upload.id): upload for upload in uploads}.values())


def targets_of(entries: Sequence[Entry]) -> dict[str, float]:
    """A later upload's target for a metric replaces an earlier one's."""
    return {metric: target for entry in entries for metric, target in entry.notes.get("targets", {}).items()}


def finished_uploads(entries: Sequence[Entry]) -> list[Upload]:
    """Every upload in the order of its arrival; or none, while anything is missing of any."""
    sequences = {entry.event_id: entry.sequence for entry in entries}
    by_type = {(entry.type, entry.notes["upload"]): entry for entry in entries}
    known = {entry.notes["upload"] for entry in entries}
    if not known <= sequences.keys():
        return []
    uploads = []
    for upload in sorted(known, key=sequences.__getitem__):
        if read := by_type.get((EvidenceRead.TYPE, upload)):
            if not sequences.keys() >= set(read.notes["batches"]):
                return []
            batches_at = tuple(sequences[batch] for batch in read.notes["batches"])
            uploads.append(Upload(upload, read.sequence, batches_at, feed=read.notes.get("feed")))
        elif failed := by_type.get((RunFailed.TYPE, upload)):
            uploads.append(Upload(upload, failure=failed.notes["reason"]))
        else:
            return []
    return uploads
