"""How a connection reads, so that the requests of a flood cost little before and after they are refused."""

import asyncio
from collections import deque
from typing import ClassVar

from uvicorn.protocols.http.h11_impl import H11Protocol

_FIRST_READ_BYTES, _LARGEST_READ_BYTES = 8 << 10, 256 << 10
_DISCARD_EVERY_S = 0.002


class Connection(H11Protocol):
    _discarding: ClassVar[deque["Connection"]] = deque()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._read_at_most(_FIRST_READ_BYTES)

    def data_received(self, data: bytes) -> None:
        was_answered, cycle = self.cycle and self.cycle.response_complete, self.cycle
        super().data_received(data)
        if was_answered and self.cycle is cycle:
            self._read_at_most(_LARGEST_READ_BYTES)
            self._wait_to_discard()
        elif len(data) == self._read_bytes:
            self._read_at_most(min(2 * len(data), _LARGEST_READ_BYTES))

    def _read_at_most(self, size_bytes: int) -> None:
        """Reads start small and grow. Or each request would hold 256 KB before anything could refuse it."""
        self._read_bytes = self.transport.max_size = size_bytes  # type: ignore[attr-defined]

    def _wait_to_discard(self) -> None:
        """Most clients send all their body before they read the refusal. They take turns, or they starve the rest."""
        self.flow.pause_reading()
        self._discarding.append(self)
        if len(self._discarding) == 1:
            self.loop.call_later(_DISCARD_EVERY_S, self._next_turn)

    def _next_turn(self) -> None:
        self._discarding.popleft().flow.resume_reading()
        if self._discarding:
            self.loop.call_later(_DISCARD_EVERY_S, self._next_turn)
