"""Finds the event that kills its worker, among all those that the process held when it died.

A count of deliveries cannot tell, as every death and every stop raises it for all of them. So an event that keeps
coming back is a suspect. It is handled alone, behind a mark in the log's blobs that only a death leaves there.
"""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakKeyDictionary

from rankscope_eventlog.backend import Backend
from rankscope_eventlog.errors import Unprocessable
from rankscope_schemas.events import Event

# One redelivery is what any restart brings, and is not worth holding up the process for.
SUSPECT_FROM_DELIVERY = 3
# Five deaths in all: about 90 s on NATS, and about five minutes of Kubernetes's back-off. With fewer, a spell of kills
# from outside would too easily hit one innocent event each time.
DEATHS_ALONE = 3
# Each death that came while it was not on trial shows another cause at work, and so one more is needed, up to this.
_MOST_DEATHS = 10
# After a first death, a trial keeps clear of the process's start, and a tenth of this clear of other handlers' work.
PAUSE_BEFORE_TRIAL_S = 5
# Then other events go on, as a suspect may be an hour's honest work. Other suspects still wait, so none is blamed.
_LONGEST_HOLD_UP_S = 30


class Floor:
    """Shared by all the handlers of a process, until a suspect needs it."""

    def __init__(self) -> None:
        self._open, self._empty, self._suspect = asyncio.Event(), asyncio.Event(), asyncio.Lock()
        self._handlers = 0
        self._open.set()

    async def wait_until_open(self) -> None:
        while not self._open.is_set():
            await self._open.wait()

    @asynccontextmanager
    async def shared(self) -> AsyncIterator[None]:
        await self.wait_until_open()
        self._handlers += 1
        self._empty.clear()
        try:
            yield
        finally:
            self._handlers -= 1
            if not self._handlers:
                self._empty.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self._suspect:
            self._open.clear()
            reopening = asyncio.get_running_loop().call_later(_LONGEST_HOLD_UP_S, self._open.set)
            try:
                if self._handlers:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_LONGEST_HOLD_UP_S):
                            await self._empty.wait()
                yield
            finally:
                reopening.cancel()
                self._open.set()


_FLOORS: WeakKeyDictionary[asyncio.AbstractEventLoop, Floor] = WeakKeyDictionary()


def floor() -> Floor:
    loop = asyncio.get_running_loop()
    return _FLOORS.get(loop) or _FLOORS.setdefault(loop, Floor())


class Suspect:
    def __init__(self, backend: Backend, queue: str, event: Event, delivery: int) -> None:
        self._backend, self._queue, self._delivery = backend, queue, delivery
        names = (f"{queue}\n{event.subject}\n{event.id}\n{death}" for death in range(_MOST_DEATHS))
        self._marks = [f"queues/{hashlib.sha256(name.encode()).hexdigest()}" for name in names]
        self._deaths: int | None = None

    @asynccontextmanager
    async def on_trial(self) -> AsyncIterator[None]:
        """Around one attempt. Raises `Unprocessable` if the suspect has had its last."""
        if self._deaths is None:  # once, or a mark that an outage kept us from erasing would count
            self._deaths = await self._count_marks()
        other_deaths = max(self._delivery - SUSPECT_FROM_DELIVERY - self._deaths, 0)
        if self._deaths >= min(DEATHS_ALONE + other_deaths, _MOST_DEATHS):
            raise Unprocessable(f"{self._queue} died {self._deaths} times while it handled only this; out of memory?")
        pause_s = PAUSE_BEFORE_TRIAL_S if self._deaths else 0
        await asyncio.sleep(pause_s)
        async with floor().alone():
            await asyncio.sleep(pause_s / 10)
            mark = self._marks[self._deaths]
            try:
                await self._backend.put_blob(mark, io.BytesIO(b"on trial"))
                yield
            except (Exception, asyncio.CancelledError):  # anything else ends the process, and so is a death
                await self._erase(mark)
                raise
            await self._erase(mark)

    async def close_case(self) -> None:
        for mark in reversed(self._marks[: (self._deaths or 0) + 1]):
            await self._erase(mark)

    async def _count_marks(self) -> int:
        count = 0
        while count < len(self._marks) and await self._backend.has_blob(self._marks[count]):
            count += 1
        return count

    async def _erase(self, mark: str) -> None:
        with suppress(OSError):
            await self._backend.erase_blob(mark)
