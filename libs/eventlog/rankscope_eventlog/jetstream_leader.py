"""Keeps reads away from a replicated stream's new leader.

Only a stream's leader answers a read. But NATS 2.9 and 2.10 let a new one answer before it has applied the last writes
that the old one acknowledged, and so say that a stored message does not exist.
"""

import asyncio
from math import inf

from nats.js import JetStreamContext

from rankscope_eventlog.errors import Unavailable

_TRUSTED_S = 1  # an election starts only after seconds of silence, so none fits between a look and a read
_PAUSE_S = 0.5
_MOST_PAUSES = 10  # for a stream that others keep writing to


class LeaderWatch:
    def __init__(self, jetstream: JetStreamContext, stream: str) -> None:
        self._jetstream, self._stream = jetstream, stream
        self._leader: str | None = None
        self._trusted_until = -inf
        self._look: asyncio.Task[None] | None = None

    async def caught_up(self) -> None:
        """Call before each read. Callers share one look a second, and its failure."""
        if asyncio.get_running_loop().time() < self._trusted_until:
            return
        if not self._look or self._look.done():
            self._look = asyncio.create_task(self._wait_for_leader())
            self._look.add_done_callback(lambda look: look.cancelled() or look.exception())  # all may have left
        await asyncio.shield(self._look)

    def close(self) -> None:
        if self._look:
            self._look.cancel()

    async def _wait_for_leader(self) -> None:
        """Until a leader that was not there at the last look has stopped adding to the stream."""
        known, self._leader = self._leader, None  # after a failure, even the same server is a new leader
        leader, last_sequence = await self._state()
        for _ in range(0 if leader == known else _MOST_PAUSES):
            await asyncio.sleep(_PAUSE_S)
            before, (leader, last_sequence) = (leader, last_sequence), await self._state()
            if (leader, last_sequence) == before:
                break
        self._leader, self._trusted_until = leader, asyncio.get_running_loop().time() + _TRUSTED_S

    async def _state(self) -> tuple[str, int]:
        stream = await self._jetstream.stream_info(self._stream)
        if not (stream.cluster and stream.cluster.leader):
            raise Unavailable(f"NATS is electing a leader for the stream {self._stream}")
        return stream.cluster.leader, stream.state.last_seq
