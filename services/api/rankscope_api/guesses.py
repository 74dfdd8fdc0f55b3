"""Slows down whoever guesses at a token, and refuses nobody.

Behind a proxy or on a login node a stranger has the user's own address, so a ban would hit both. Instead an address
that has guessed waits before each check. It waits with the right token too: otherwise a late answer would mean "wrong",
and nobody need wait for it. That leaves one guess a second on each connection.
"""

import logging
import time
from asyncio import sleep
from collections.abc import Callable

FREE_GUESSES, WINDOW_S, PAUSE_S = 20, 60, 1
MOST_ADDRESSES = 256  # any more share one count, so that changing the address helps only so far
_OTHERS = "many addresses"

logger = logging.getLogger(__name__)


class Guesses:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._latest: dict[str, dict[int, float]] = {}  # by address: when each wrong value was last seen, oldest first

    async def wait_turn(self, address: str) -> None:
        if self.is_slowed(address):
            await sleep(PAUSE_S)

    def is_slowed(self, address: str) -> bool:
        times = self._latest.get(address, self._latest.get(_OTHERS, {})).values()
        return len(times) == FREE_GUESSES and self._is_recent(min(times))

    def note_wrong(self, address: str, offered: bytes | str) -> None:
        """A script that keeps sending last month's token has made one guess."""
        if address not in self._latest and len(self._latest) >= MOST_ADDRESSES:
            self._latest = {its: seen for its, seen in self._latest.items() if self._is_recent(max(seen.values()))}
            address = address if len(self._latest) < MOST_ADDRESSES else _OTHERS
        seen = self._latest.setdefault(address, {})
        was_slowed = self.is_slowed(address)
        seen.pop(hash(offered), None)
        seen[hash(offered)] = self._clock()
        if len(seen) > FREE_GUESSES:
            del seen[next(iter(seen))]
        if self.is_slowed(address) and not was_slowed:
            logger.warning("%d wrong tokens within %d s from %s: slowing it down", FREE_GUESSES, WINDOW_S, address)

    def _is_recent(self, time_s: float) -> bool:
        return self._clock() - time_s < WINDOW_S
