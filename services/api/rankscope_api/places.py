"""How much of each kind of work the API takes on at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from prometheus_client import Gauge

from rankscope_api.problems import Problem, Reason, come_back
from rankscope_eventlog.measures import REGISTRY

STANDSTILL_S = 30  # a queue that moves is worth the wait: `curl` in an epilogue does not try again
_IN_HAND = Gauge("rankscope_requests_in_hand", "Requests that are served or queue.", ["kind"], registry=REGISTRY)


class Places:
    """`most` are served, and `queue` more wait in order. The rest get 429, as does a queue at a standstill."""

    def __init__(self, reason: Reason, what: str, most: int, queue: int = 0) -> None:
        self._reason, self._what, self._limit = reason, what, most + queue
        self._free = asyncio.Semaphore(most)
        self._queuing: set[asyncio.Timeout] = set()
        self.wanted = 0
        _IN_HAND.labels(reason).set_function(lambda: self.wanted)

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        if self.wanted >= self._limit:
            raise self._refusal()
        self.wanted += 1
        try:
            await self._turn()
            try:
                yield
            finally:
                self._move_up()
        finally:
            self.wanted -= 1

    async def _turn(self) -> None:
        try:
            async with asyncio.timeout(STANDSTILL_S) as patience:
                self._queuing.add(patience)
                try:
                    await self._free.acquire()
                finally:
                    self._queuing.remove(patience)
        except TimeoutError:
            raise self._refusal() from None

    def _move_up(self) -> None:
        self._free.release()
        deadline = asyncio.get_running_loop().time() + STANDSTILL_S
        for patience in self._queuing:
            if not patience.expired():
                patience.reschedule(deadline)

    def _refusal(self) -> Problem:
        return come_back(self._reason, f"the server is busy with too many {self._what}")
