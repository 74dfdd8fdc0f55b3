"""Whether a run is pending, done or failed, and which of its dead letters stand, from the notes on its events."""

from collections.abc import Mapping, Sequence
from typing import Any

from rankscope_schemas.events import (
    AdviceIssued,
    DiagnosisCompleted,
    DiagnosisRequested,
    EvidenceReceived,
    RetryRequested,
    RetrySucceeded,
    RunFailed,
    RunSubmitted,
)
from rankscope_schemas.runs import DeadLetter
from rankscope_store.ledger import Entry

Seen = Mapping[str, Sequence[Entry]]  # by type, in the order of the log
Notes = Mapping[str, Any]

# Besides diagnose, what a report cannot do without. Where ingest fails, diagnose goes on with the other uploads.
_VITAL = {
    "advisor": (DiagnosisCompleted.TYPE,),
    "api": (RunSubmitted.TYPE, DiagnosisCompleted.TYPE, AdviceIssued.TYPE, RunFailed.TYPE),
}


def letters_of(run_id: str, seen: Seen) -> list[DeadLetter]:
    retried = _retried(seen)
    return [
        DeadLetter(id=entry.event_id, run_id=run_id, retrying=entry.event_id in retried, **entry.notes)
        for entry in _uncleared(seen)
        if entry.notes.get("is_dead_letter")
    ]


def status_of(seen: Seen, shown: Notes) -> dict[str, Any]:
    """`shown` is the latest diagnosis that has its advice."""
    wanted = [*seen[EvidenceReceived.TYPE], *seen[DiagnosisRequested.TYPE]]
    wanted += [retry for retry in seen[RetryRequested.TYPE] if retry.notes["reads"]]
    if shown and _answers(shown, wanted):
        return {"status": "done"}
    retried, failures = _retried(seen), _uncleared(seen)
    is_diagnosed = any(_answers(diagnosis.notes, wanted) for diagnosis in seen[DiagnosisCompleted.TYPE])
    failures = [one for one in failures if _fails(one, wanted, is_diagnosed)]
    if not failures or any(failure.event_id in retried for failure in failures):
        return {"status": "pending"}
    return {"status": "failed", "error": failures[-1].notes["reason"], "bad_input": failures[-1].notes["bad_input"]}


def _retried(seen: Seen) -> set[str]:
    return {retry.notes["letter"] for retry in seen[RetryRequested.TYPE]}


def _uncleared(seen: Seen) -> list[Entry]:
    cleared = {success.notes["letter"] for success in seen[RetrySucceeded.TYPE]}
    cleared |= {failure.notes.get("replaces") for failure in seen[RunFailed.TYPE]}
    return [failure for failure in seen[RunFailed.TYPE] if failure.event_id not in cleared]


def _answers(outcome: Notes, wanted: Sequence[Entry]) -> bool:
    return {entry.event_id for entry in wanted} <= {*outcome["uploads"], *outcome.get("requests", ())}


def _fails(failure: Entry, wanted: Sequence[Entry], is_diagnosed: bool) -> bool:
    """A later upload or request gives a run another chance."""
    notes = failure.notes
    if notes["uploads"]:
        return not is_diagnosed and _answers(notes, wanted)
    if any(entry.sequence > failure.sequence for entry in wanted):
        return False
    if notes["service"] == "diagnose":
        return not is_diagnosed
    # Notes from before there were dead letters do not say which event it was.
    return notes.get("event_type", DiagnosisCompleted.TYPE) in _VITAL.get(notes["service"], ())
