"""Times paths over the network, within this process's limit on open files."""

import asyncio
import resource
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from rankscope_tools.probe.client import time_link, time_node
from rankscope_tools.probe.judging import LEAST_CONFIRMING_ITERATIONS
from rankscope_tools.probe.nodes import Node
from rankscope_tools.probe.protocol import Distance, Timing, Trial
from rankscope_tools.probe.schedule import Turns

PROBER = ""  # no node has this name

_ROLL_CALL_BYTES = 16 << 10  # more than a jumbo frame, so that a wrong MTU shows
_SPARE_FILES = 20
_PAIRS_AT_ONCE = 64  # 64 flows do not fill a fabric that a job can run on


class Path(NamedTuple):
    source: str
    target: str


class Meter:
    def __init__(self, nodes: Sequence[Node], test: Trial, drilled: str | None) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._test = test
        self._drilled = drilled
        self._files = asyncio.Semaphore(_room_for_files(len(nodes)))
        self._pairs = asyncio.Semaphore(_PAIRS_AT_ONCE)
        self._door = asyncio.Lock()
        self._turns = Turns(test.timeout_s)

    async def first(self, path: Path) -> Timing:
        """A node that does not answer a small payload takes no turn, and so holds up no other."""
        if path.source != PROBER:
            async with self._pairs:
                return await self._time(path, self._test)
        async with self._door:
            await asyncio.sleep(0)  # one for each pass of the loop, or the last would spend its time in our own queue
        call = self._test.model_copy(update={"payload_bytes": _ROLL_CALL_BYTES, "iterations": 0})
        async with self._files:
            answer = await time_node(self._nodes[path.target], call)
        return await self._in_turn(path, answer.distance, self._test) if answer.times_s else answer

    async def again(self, path: Path, distance: Distance) -> Timing:
        iterations = max(self._test.iterations, LEAST_CONFIRMING_ITERATIONS)
        return await self._in_turn(path, distance, self._test.model_copy(update={"iterations": iterations}))

    async def _in_turn(self, path: Path, distance: Distance, test: Trial) -> Timing:
        return await self._turns.take((distance, path.source == PROBER, test), lambda: self._time(path, test))

    async def _time(self, path: Path, test: Trial) -> Timing:
        test = test.model_copy(update={"drill": self._drilled in path})
        async with self._files:
            if path.source == PROBER:
                return await time_node(self._nodes[path.target], test)
            return await time_link(self._nodes[path.source], self._nodes[path.target], test)


def _room_for_files(nodes: int) -> int:
    """Raises the limit as far as allowed. Beyond it, nodes wait their turn before their time starts to run."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = nodes + _PAIRS_AT_ONCE + _SPARE_FILES
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted - _SPARE_FILES
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
    return max(1, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_FILES)
