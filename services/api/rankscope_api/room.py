"""Refuses uploads while a disk still has the room that accepted runs need to finish."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rankscope_api.problems import come_back
from rankscope_eventlog.backend import Backend
from rankscope_eventlog.spare import Spare

RESERVE_BYTES = 12 << 20  # each of SQLite's three write-ahead logs grows to 4 MB
RUN_BYTES = 256 << 10  # a run's events and rows; the example job's take about half of this


class Room:
    """In the store that holds the evidence."""

    def __init__(self, backend: Backend, spare: Spare | None) -> None:
        self._backend, self._spare = backend, spare
        self._promised_bytes = 0

    async def require(self, size_bytes: int, pending: int) -> None:
        room_bytes = await self._backend.room_bytes()
        needed_bytes = RESERVE_BYTES + pending * RUN_BYTES + self._promised_bytes + size_bytes
        if room_bytes is not None and room_bytes < needed_bytes:
            detail = (
                f"the server's disk is nearly full: {_shortage(room_bytes, needed_bytes)}; delete runs or add space"
            )
            raise come_back("disk", detail)
        if self._spare and self._spare.is_given_up:
            raise come_back("disk", "the server's disk is nearly full: delete runs or add space")

    @asynccontextmanager
    async def promised(self, size_bytes: int, pending: int) -> AsyncIterator[None]:
        """So that uploads which are stored at the same time do not count on the same room."""
        await self.require(size_bytes, pending)
        self._promised_bytes += size_bytes + RUN_BYTES
        try:
            yield
        finally:
            self._promised_bytes -= size_bytes + RUN_BYTES


def require_temporary_room(size_bytes: int) -> None:
    try:
        room_bytes = shutil.disk_usage(tempfile.gettempdir()).free
    except FileNotFoundError:  # `tempfile` found no folder that it could write to
        room_bytes = 0
    if room_bytes < (needed_bytes := RESERVE_BYTES + size_bytes):
        detail = f"the disk of the server's $TMPDIR is nearly full: {_shortage(room_bytes, needed_bytes)}"
        raise come_back("disk", detail)


def _shortage(room_bytes: int, needed_bytes: int) -> str:
    return f"{room_bytes / 1e6:,.1f} MB are free, and to take this upload it needs {needed_bytes / 1e6:,.1f}"
