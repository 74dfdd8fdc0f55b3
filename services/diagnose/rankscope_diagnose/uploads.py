"""Decides from the ledger whether all of a run's uploads have been read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rankscope_eventlog.errors import Unprocessable
from rankscope_schemas.events import (
    DiagnosisRequested,
    Event,
    EvidenceRead,
    EvidenceReceived,
    FactsObserved,
    RetryRequested,
    RetrySucceeded,
    RunFailed,
    is_about_reading,
)
from rankscope_store.ledger import Entry

# Any of these can be the last that a diagnosis waits for.
ENDS_OF_READING = (EvidenceRead.TYPE, RunFailed.TYPE, RetrySucceeded.TYPE, DiagnosisRequested.TYPE)
UPLOAD_EVENTS = (EvidenceReceived.TYPE, FactsObserved.TYPE, RetryRequested.TYPE, *ENDS_OF_READING)
_TARGETS = TypeAdapter(dict[str, float])


@dataclass(frozen=True)
class Upload:
    """Where in the log an upload's facts are. If ingest gave up on it, `failure` says why and there are none."""

    id: str
    received_at: int
    read_at: int | None = None
    batches_at: tuple[int, ...] = ()
    failure: str | None = None
    feed: str | None = None
    request: str | None = None  # for which it was read again


def notes_on(event: Event) -> dict[str, Any] | None:
    """None for an event that has no bearing on uploads. Raises `Unprocessable`: bad notes would spoil the run."""
    try:
        return _notes_on(event)
    except ValidationError as error:
        raise Unprocessable.of(event.type, error) from error


def _notes_on(event: Event) -> dict[str, Any] | None:
    match event.type:
        case EvidenceReceived.TYPE:
            with suppress(ValidationError):  # it is an upload all the same, which ingest will give up on
                return {"upload": event.id, "targets": _TARGETS.validate_python(event.data.get("targets", {}))}
            return {"upload": event.id}
        case FactsObserved.TYPE:
            return {"upload": FactsObserved.model_validate(event.data | {"facts": []}).upload}
        case EvidenceRead.TYPE:
            read = EvidenceRead.model_validate(event.data | {"inputs": []})
            return read.model_dump(include={"upload", "batches", "feed", "request"})
        case DiagnosisRequested.TYPE:
            return {"uploads": DiagnosisRequested.model_validate(event.data).uploads}
        case RunFailed.TYPE if is_about_reading(failure := RunFailed.model_validate(event.data)):
            about = "upload" if failure.event_type == EvidenceReceived.TYPE else "request"
            return {about: failure.event_id, "reason": failure.reason, "replaces": failure.replaces}
        case RetryRequested.TYPE if is_about_reading(retry := RetryRequested.model_validate(event.data)):
            return {"letter": retry.letter}
        case RetrySucceeded.TYPE:
            return {"letter": RetrySucceeded.model_validate(event.data).letter}
    return None


def not_replaced(uploads: Sequence[Upload]) -> list[Upload]:
    """A feed's latest upload takes the place of its first."""
    return list({(upload.feed, None if upload.feed else upload.id): upload for upload in uploads}.values())


def targets_of(entries: Sequence[Entry]) -> dict[str, float]:
    """A later upload's target for a metric replaces an earlier one's."""
    return {metric: target for entry in entries for metric, target in entry.notes.get("targets", {}).items()}


def requests_of(entries: Sequence[Entry]) -> list[Entry]:
    """What asks for a revision with no new upload."""
    return [entry for entry in entries if entry.type in (DiagnosisRequested.TYPE, RetryRequested.TYPE)]


def finished_uploads(entries: Sequence[Entry]) -> list[Upload]:
    """Every upload in the order of its arrival; or none, while anything is missing of any."""
    sequences = {entry.event_id: entry.sequence for entry in entries}
    seen: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        seen[entry.type].append(entry)
    named = {entry.notes.get("upload") for entry in entries}
    named |= {read.notes.get("request") for read in seen[EvidenceRead.TYPE]}
    if not named - {None} <= sequences.keys() or (given_up := _given_up(seen)) is None:
        return []
    reads = {(entry.notes["upload"], entry.notes.get("request")): entry for entry in seen[EvidenceRead.TYPE]}
    last_reads = {entry.notes["upload"]: entry for entry in seen[EvidenceRead.TYPE]}
    asked = {upload: entry.event_id for entry in seen[DiagnosisRequested.TYPE] for upload in entry.notes["uploads"]}
    uploads = []
    for received in seen[EvidenceReceived.TYPE]:
        upload = received.event_id
        request = asked.get(upload)
        reason = given_up.get(request or upload)
        # If it cannot be read again, what was read before is still evidence.
        if read := reads.get((upload, request)) or (None if reason is None else last_reads.get(upload)):
            if not sequences.keys() >= set(read.notes["batches"]):
                return []
            batches_at = tuple(sequences[batch] for batch in read.notes["batches"])
            feed, request = read.notes.get("feed"), read.notes.get("request")
            uploads.append(Upload(upload, received.sequence, read.sequence, batches_at, feed=feed, request=request))
        elif reason is not None:
            uploads.append(Upload(upload, received.sequence, failure=reason))
        else:
            return []
    return uploads


def _given_up(seen: Mapping[str, list[Entry]]) -> dict[str, str] | None:
    """Why ingest gave up, by the id of the upload or the request. None while a retry is under way."""
    failures = {entry.event_id: entry.notes for entry in seen[RunFailed.TYPE]}
    retried = {entry.notes["letter"] for entry in seen[RetryRequested.TYPE]}
    ended = {entry.notes["letter"] for entry in seen[RetrySucceeded.TYPE]}
    ended |= {notes.get("replaces") for notes in failures.values()}
    if retried - ended or (ended & failures.keys()) - retried:  # or its end has overtaken it
        return None
    standing = (notes for letter, notes in failures.items() if letter not in retried)
    return {notes.get("upload") or notes["request"]: notes["reason"] for notes in standing}
