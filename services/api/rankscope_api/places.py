"""How much of each kind of work the API takes on at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rankscope_api.problems import Problem, Reason, come_back

_LONGEST_QUEUING_S = 30  # proxies and clients commonly give up after 60


class Places:
    """`most` are served, and `queue` more wait their turn in order. Any others get 429."""

    def __init__(self, reason: Reason, what: str, most: int, queue: int = 0) -> None:
        self._reason, self._what, self._limit = reason, what, most + queue
        self._free = asyncio.Semaphore(most)
        self.wanted = 0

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
                self._free.release()
        finally:
            self.wanted -= 1

    async def _turn(self) -> None:
        try:
            async with asyncio.timeout(_LONGEST_QUEUING_S):
                await self._free.acquire()
        except TimeoutError:
            raise self._refusal() from None

    def _refusal(self) -> Problem:
        return come_back(self._reason, f"the server is busy with too many {self._what}")
