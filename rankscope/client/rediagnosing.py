"""Has runs diagnosed again, a few at a time, and compares their verdicts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from rankscope.client.api import Api, Json, NotFound
from rankscope.client.patience import until_taken
from rankscope_report.words import describe_culprits, printable
from rankscope_schemas.events import DiagnosisRequested, EvidenceReceived, fresh_id
from rankscope_schemas.report import Culprit

_MOST_PENDING = 20  # they count against the server's --max-pending, which must leave room for today's failures
_COMPARED = ("cause", "confidence", "culprits")  # a summary may only be worded anew


def diagnose_again(api: Api, runs: Iterable[Json], wait: bool, warn: Callable[[str], None]) -> Iterator[Json]:
    """An outcome for each run that still exists, in their order."""
    asked: deque[Json] = deque()

    def unless_deleted(call: Callable[[str], Json], run: Json) -> Json | None:
        try:
            return until_taken(partial(call, run["id"]), warn)
        except NotFound:
            warn(f"run {run['id']} has been deleted")
            return None

    def finish_oldest() -> Iterator[Json]:
        before = asked.popleft()
        if (after := unless_deleted(api.finished_run, before)) and wait:
            yield _outcome(before, after)

    for run in runs:
        if len(asked) >= _MOST_PENDING:
            yield from finish_oldest()
        if unless_deleted(partial(api.rediagnose, key=fresh_id()), run):
            asked.append(run)
            if not wait:
                yield _outcome(run, None)
    while wait and asked:
        yield from finish_oldest()


def _outcome(before: Json, after: Json | None) -> Json:
    """Without `after`, or with an error, nobody knows whether the verdict changed."""
    old, new, error = _state(before), after and _state(after), after and _trouble(before, after)
    changed = _gist(old) != _gist(new) if new and not error else None
    return {"id": before["id"], "name": before["name"], "changed": changed, "error": error, "before": old, "after": new}


def _state(run: Json) -> Json:
    return {key: run[key] for key in ("status", "revision", "rules_version", "verdict")}


def _gist(state: Json) -> list[object] | None:
    return state["verdict"] and [state["verdict"][key] for key in _COMPARED]


def _trouble(before: Json, after: Json) -> str | None:
    """Evidence that was unreadable and still is, is none. But an upload that was not read again is."""
    new = [letter for letter in after["dead_letters"] if letter not in before["dead_letters"]]
    if after["status"] == "failed" and (new or before["status"] != "failed"):
        return str(after["error"])
    unread = [letter for letter in after["dead_letters"] if letter["event_type"] == EvidenceReceived.TYPE]
    unread += [letter for letter in new if letter["event_type"] == DiagnosisRequested.TYPE]
    return f"an upload was not read: {unread[-1]['reason']}" if unread else None


def outcome_line(outcome: Json) -> str:
    before, after = outcome["before"], outcome["after"]
    if not after:
        return printable(outcome["id"])
    if outcome["error"]:
        told = f"failed     {outcome['error']}"
    elif outcome["changed"]:
        told = f"changed    {_in_words(before)} -> {_in_words(after)}"
    else:
        told = f"unchanged  {_in_words(after)}"
    return printable(f"{outcome['id']}  {told}")


def _in_words(state: Json) -> str:
    if not (verdict := state["verdict"]):
        return "no verdict"
    culprits = describe_culprits([Culprit.model_validate(culprit) for culprit in verdict["culprits"]])
    return f"{verdict['cause']} ({'; '.join(filter(None, [verdict['confidence'], culprits]))})"
