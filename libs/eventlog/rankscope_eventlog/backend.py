"""What a backend provides: an ordered log of bytes, shared queues over it, and blobs.

Any method may raise `Unavailable`. A write for which there is no room raises an `OSError` whose `errno` is ENOSPC.
"""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import IO, NamedTuple, Protocol

from rankscope_eventlog.sweeping import Sweep
from rankscope_schemas.events import EVENT_TYPES, OBSERVATION_TYPES


@dataclass(frozen=True)
class Stream:
    """Which events a log holds, and for how long."""

    name: str
    types: Collection[str]
    kept_s: float | None = None


EVENTS = Stream("rankscope", EVENT_TYPES)
OBSERVATIONS = Stream("rankscope-nodes", OBSERVATION_TYPES, kept_s=24 * 3600)


class Stored(NamedTuple):
    sequence: int
    body: bytes


class Delivery(Protocol):
    """An event on loan to one worker. Unless acknowledged, it is delivered again."""

    stored: Stored
    attempt: int  # from 1

    async def acknowledge(self) -> None: ...

    async def give_back(self, delay_s: float) -> None: ...

    async def keep(self) -> None:
        """Says that the work goes on, so that the event is lent to nobody else."""


class Queue(Protocol):
    async def take(self, wait_s: float) -> Delivery | None: ...


class Backend(Protocol):
    async def open(self) -> None:
        """Connects, waiting as long as that takes, and creates what is missing."""

    async def close(self) -> None: ...

    async def append(self, event_id: str, event_type: str, run_id: str, body: bytes) -> Stored | None:
        """Stores an event. If its id is known to be taken, returns the event that took it (None if since erased)."""

    async def get(self, sequence: int) -> Stored | None: ...

    async def next_after(self, sequence: int) -> Stored | None: ...

    async def last_of(self, event_type: str, run_id: str) -> Stored | None: ...

    async def next_of(self, event_type: str, run_id: str, after: int) -> Stored | None: ...

    async def last_sequence(self) -> int: ...

    async def erase(self, sequence: int) -> None: ...

    async def queue(self, name: str, types: Collection[str]) -> Queue:
        """A durable queue that starts at the log's first event. Those who use the same name share its events."""

    async def backlog(self, queue: str) -> int:
        """How many events the queue has yet to settle or pass over."""

    async def settled_up_to(self, queue: str) -> int:
        """The queue is done with every event up to this sequence. 0 if there is no such queue, which is not made."""

    async def room_bytes(self) -> int | None:
        """How much more can be stored, if that is known."""

    async def put_blob(self, key: str, content: IO[bytes]) -> None:
        """Does nothing if the key exists."""

    def open_blob(self, key: str) -> AbstractAsyncContextManager[IO[bytes]]:
        """A seekable file. Raises `MissingBlob` if there is no such blob."""

    async def has_blob(self, key: str) -> bool: ...

    async def erase_blob(self, key: str) -> None: ...

    async def erase_run(self, run_id: str) -> None:
        """Erases every blob under the run's id, named by an event or not, and what erased events left in files."""

    async def sweep_blobs(self, sweep: Sweep) -> int:
        """Erases the blobs that `sweep` takes, and old pieces of unfinished ones. Returns how many."""
