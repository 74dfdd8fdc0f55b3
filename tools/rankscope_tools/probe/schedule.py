"""Who tests whom, and when."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from itertools import combinations, count
from math import inf
from time import perf_counter

from rankscope_tools.probe.protocol import Timing

_ALL_PAIRS_UP_TO = 8  # nodes, which is 28 tests
_PATIENCE = 2  # times the quickest test: one that takes longer leaves most of the prober's link free


def pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    """Each node with those 1, 2, 4, ... places on: near and far in the racks, in about n log2 n tests."""
    size = len(names)
    if size <= _ALL_PAIRS_UP_TO:
        return list(combinations(names, 2))
    steps = [1 << power for power in range((size // 2).bit_length())]
    places = dict.fromkeys(tuple(sorted((at, (at + step) % size))) for step in steps for at in range(size))
    return [(names[one], names[other]) for one, other in places]


def rounds(links: Iterable[tuple[str, str]]) -> list[list[tuple[str, str]]]:
    """No node is in two tests of one round."""
    taken: dict[str, set[int]] = defaultdict(set)
    planned: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for one, other in links:
        number = next(number for number in count() if number not in taken[one] and number not in taken[other])
        planned[number].append((one, other))
        taken[one].add(number)
        taken[other].add(number)
    return list(planned.values())


class Turns:
    """Staggers tests that share the prober's link and event loop, where they would time each other and not their nodes.

    The next test starts when this one ends, or plainly lags: slow and stalled nodes are waited for side by side.
    """

    def __init__(self, timeout_s: float) -> None:
        self._longest_s = timeout_s / 4
        self._lock = asyncio.Lock()
        self._quickest_s: dict[Hashable, float] = {}
        self._running = 0

    async def take(self, kind: Hashable, test: Callable[[], Awaitable[Timing]]) -> Timing:
        """Tests of one `kind` take equally long on healthy nodes."""
        async with self._lock:
            self._running += 1
            task = asyncio.create_task(self._timed(kind, test))
            # More patience with each test under way, or a prober that slows down would start ever more.
            patience_s = _PATIENCE * self._running * self._quickest_s.get(kind, inf)
            await asyncio.wait([task], timeout=min(patience_s, self._longest_s))
        return await task

    async def _timed(self, kind: Hashable, test: Callable[[], Awaitable[Timing]]) -> Timing:
        began = perf_counter()
        try:
            timing = await test()
        finally:
            self._running -= 1
        if timing.times_s:
            self._quickest_s[kind] = min(perf_counter() - began, self._quickest_s.get(kind, inf))
        return timing
