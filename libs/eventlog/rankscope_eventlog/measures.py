"""What the consumer loop tells the logs and the metrics."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from prometheus_client import CollectorRegistry, Counter, Histogram

from rankscope_eventlog.backend import Backend
from rankscope_schemas.events import (
    EVENT_TYPES,
    AdviceIssued,
    BaselinePinned,
    DiagnosisCompleted,
    Event,
    EvidenceRead,
    RunData,
)

# The run that the present task or thread works on. Every log line carries it.
RUN_ID: ContextVar[str | None] = ContextVar("run_id", default=None)
REGISTRY = CollectorRegistry()

# A stage is timed by the event that ends it, since most events that a service takes ask no work of it.
_STAGE_ENDED_BY = {EvidenceRead.TYPE: "ingest", DiagnosisCompleted.TYPE: "diagnose", AdviceIssued.TYPE: "advisor"}
_BUCKETS_S = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
_STAGES = Histogram(
    "rankscope_stage_seconds", "How long a stage worked on a run.", ["stage"], registry=REGISTRY, buckets=_BUCKETS_S
)
_WAITS = Histogram(
    "rankscope_queue_wait_seconds",
    "An event's age when it was taken.",
    ["queue"],
    registry=REGISTRY,
    buckets=_BUCKETS_S,
)
_DEAD_LETTERS = Counter("rankscope_dead_letters", "Events that this process set aside.", ["queue"], registry=REGISTRY)

_began_at: ContextVar[float | None] = ContextVar("began_at", default=None)
_queues: WeakKeyDictionary[Backend, set[str]] = WeakKeyDictionary()
logger = logging.getLogger(__name__)


def consuming(backend: Backend, queue: str) -> None:
    """This process takes events from the queue."""
    _queues.setdefault(backend, set()).add(queue)
    _DEAD_LETTERS.labels(queue)  # from 0, or `increase` would miss the first


def queues_of(backend: Backend) -> set[str]:
    return set(_queues.get(backend, ()))


@contextmanager
def handling(queue: str, event: Event) -> Iterator[None]:
    """Around one attempt at an event."""
    _WAITS.labels(queue).observe(max(time.time() - event.time.timestamp(), 0))
    run, began = RUN_ID.set(_run_of(event)), _began_at.set(time.monotonic())
    try:
        yield
    finally:
        RUN_ID.reset(run)
        _began_at.reset(began)


def _run_of(event: Event) -> str | None:
    if event.type == BaselinePinned.TYPE:  # whose subject is the baseline
        return str(event.data.get("run_id", ""))[:64] or None
    return event.subject if issubclass(EVENT_TYPES.get(event.type, object), RunData) else None


def published(event: Event) -> None:
    """The log has the event."""
    stage, began_at = _STAGE_ENDED_BY.get(event.type), _began_at.get()
    if stage and began_at is not None and event.subject == RUN_ID.get():
        seconds = time.monotonic() - began_at
        _STAGES.labels(stage).observe(seconds)
        logger.info("%s took %.3f s", stage, seconds, extra={"stage": stage, "seconds": round(seconds, 3)})


def set_aside(queue: str, event: Event) -> None:
    """The event is a dead letter."""
    _DEAD_LETTERS.labels(queue).inc()
