"""Holds what a drill saw to rankscope's promises. Pure, so that tests can show it each kind of violation."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from benchmarks.drill.jobs import Job
from benchmarks.drill.logs import Message

_ONE_FOR_EACH_RUN = ("run.submitted", "evidence.received", "evidence.read", "diagnosis.completed", "advice.issued")


class Kill(NamedTuple):
    kind: str
    in_flight: int  # runs that had been sent, and had no advice yet


class Violation(NamedTuple):
    kind: Literal["lost", "wrong", "other"]
    text: str


@dataclass(frozen=True)
class Observed:
    jobs: Sequence[Job]
    kinds: Sequence[str]  # of the processes that were to be killed
    kills: Sequence[Kill]
    answers: Mapping[str, Sequence[str]]
    surprises: Sequence[str]
    retries: int
    runs: Mapping[str, Any]  # by id: the API's last word on each run that it lists or accepted
    stored: Sequence[Message]
    received: Sequence[Message]
    waiting_in_outboxes: int
    is_drained: bool
    seconds: float


def violations(seen: Observed) -> list[Violation]:
    return [*_of_runs(seen), *_of_events(seen), *(Violation("other", text) for text in _of_the_rest(seen))]


def _of_runs(seen: Observed) -> Iterator[Violation]:
    events: dict[tuple[str, str], dict[str, Message]] = defaultdict(dict)
    for event in seen.stored:
        events[event["subject"], event["type"]][event["id"]] = event
    for job in seen.jobs:
        if len(run_ids := set(seen.answers.get(job.name, ()))) != 1:
            yield Violation("other", f"{job.name} was accepted as {len(run_ids)} runs")
            continue
        [run_id] = run_ids
        run, which = seen.runs.get(run_id), f"{job.name} (run {run_id})"
        if not run or run["status"] != "done":
            yield Violation("lost", f"{which} is {run['status'] if run else 'gone'}")
            continue
        if (run["name"], run["revision"]) != (job.name, 1):
            yield Violation("wrong", f"{which} is named {run['name']}, at revision {run['revision']}")
        for event_type in _ONE_FOR_EACH_RUN:
            if (count := len(events[run_id, event_type])) != 1:
                yield Violation("wrong" if count else "lost", f"{which} has {count} ids of {event_type} in the log")
        published = [event["data"]["verdict"] for event in events[run_id, "diagnosis.completed"].values()]
        if wrong := [verdict for verdict in (run["verdict"], *published) if not _is_right(verdict, job)]:
            yield Violation("wrong", f"{which} should be {job.cause} at {job.culprit}: {wrong[0]['summary']}")


def _is_right(verdict: Mapping[str, Any], job: Job) -> bool:
    culprits = [(culprit["rank"], culprit["host"], culprit["gpu"]) for culprit in verdict["culprits"]]
    return verdict["cause"] == job.cause and (not job.culprit or culprits == [job.culprit])


def _of_events(seen: Observed) -> Iterator[Violation]:
    first: dict[str, Message] = {}
    for event in (*seen.stored, *seen.received):
        earlier = first.setdefault(event["id"], event)
        if any(event[key] != earlier[key] for key in ("type", "subject", "data")):
            yield Violation("wrong", f"two messages with the id {event['id']} ({event['type']}) differ")
    stored, received = {event["id"] for event in seen.stored}, {event["id"] for event in seen.received}
    for event_id, event in first.items():
        which = f"{event['type']} of run {event['subject']}"
        if event_id not in received:
            yield Violation("lost", f"the subscriber never got {which}")
        if event_id not in stored:
            yield Violation("lost", f"the log no longer holds {which}")
        if event["type"] == "run.failed":
            yield Violation("other", f"{which}: {event['data']['reason']}")


def _of_the_rest(seen: Observed) -> Iterator[str]:
    yield from seen.surprises
    asked_for = {run_id for run_ids in seen.answers.values() for run_id in run_ids}
    for run_id in sorted({*seen.runs, *(event["subject"] for event in seen.stored)} - asked_for):
        yield f"nobody was told of run {run_id}"
    if seen.waiting_in_outboxes:
        yield f"{seen.waiting_in_outboxes} events are left in outboxes"
    if not seen.is_drained:
        yield "a queue is left with events"
    for kind in seen.kinds:
        if not any(kill.kind == kind and kill.in_flight for kill in seen.kills):
            yield f"{kind} was never killed while work was in flight"
