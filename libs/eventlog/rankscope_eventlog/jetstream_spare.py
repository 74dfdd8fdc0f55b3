"""Spare room in NATS, which tells a client that its store is full only by refusing a write."""

import errno
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from math import inf

from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from rankscope_eventlog.spare import SPARE_BYTES

STREAM = "rankscope-spare"
_PIECES = 16
_TRY_AGAIN_S = 30  # its limit may have been raised, which nothing shows


class JetStreamSpare:
    """A stream of its own, since a purge needs no room. It keeps one message to a subject, so replicas share it."""

    def __init__(
        self,
        jetstream: JetStreamContext,
        in_use: Callable[[], AbstractContextManager[None]],
        replicas: Callable[[], int],
    ) -> None:
        self._jetstream, self._in_use, self._replicas = jetstream, in_use, replicas
        self._full_bytes, self._full_at = 0, -inf
        self.is_given_up = False

    async def give_up_if_full(self) -> None:
        await self._write("probe", b"")

    async def tend(self) -> None:
        with self._in_use():
            if self.is_given_up and time.monotonic() - self._full_at < _TRY_AGAIN_S:
                used_bytes = (await self._jetstream.account_info()).storage
                if used_bytes + SPARE_BYTES * self._replicas() >= self._full_bytes:
                    return
            is_held = await self._held_bytes() >= SPARE_BYTES
        for piece in range(0 if is_held else _PIECES):
            if not await self._write(str(piece), bytes(SPARE_BYTES // _PIECES)):
                return
        self.is_given_up = not await self._write("probe", b"")

    async def _held_bytes(self) -> int:
        try:
            return (await self._jetstream.stream_info(STREAM)).state.bytes
        except NotFoundError:
            await self._jetstream.add_stream(
                name=STREAM, subjects=[f"{STREAM}.*"], max_msgs_per_subject=1, num_replicas=self._replicas()
            )
            return 0

    async def _write(self, name: str, content: bytes) -> bool:
        """If there is no room for it, all the spare room is given up."""
        try:
            with self._in_use():
                await self._jetstream.publish(f"{STREAM}.{name}", content)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            with self._in_use():
                self._full_bytes = (await self._jetstream.account_info()).storage
                self._full_at, self.is_given_up = time.monotonic(), True
                await self._jetstream.purge_stream(STREAM)
            return False
        return True
