"""What the consumer loop tells the logs and the metrics."""

from collections.abc import Iterator
from contextlib import contextmanager

from rankscope_eventlog.backend import Backend
from rankscope_schemas.events import Event


def consuming(backend: Backend, queue: str) -> None:
    """This process takes events from the queue."""


@contextmanager
def handling(queue: str, event: Event) -> Iterator[None]:
    """Around one attempt at an event."""
    yield


def set_aside(queue: str, event: Event) -> None:
    """The event is a dead letter."""
