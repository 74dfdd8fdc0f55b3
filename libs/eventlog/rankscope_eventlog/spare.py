"""Room that is held back, so that a full store can still finish its runs, be opened, and have runs deleted."""

import asyncio
import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Protocol

SPARE_BYTES = 4 << 20
_TEND_EVERY_S = 2

logger = logging.getLogger(__name__)


class Spare(Protocol):
    is_given_up: bool  # no new run should be taken meanwhile

    async def give_up_if_full(self) -> None: ...

    async def tend(self) -> None:
        """Takes the room back, if there is enough again."""


async def keep_spare(spare: Spare, stopping: asyncio.Event) -> None:
    async def tend() -> None:
        was_given_up = False
        while True:
            with suppress(OSError):
                await spare.tend()
            if spare.is_given_up and not was_given_up:
                logger.error("the store is full, and takes no new run: delete runs or add space")
            elif was_given_up and not spare.is_given_up:
                logger.info("the store has room again")
            was_given_up = spare.is_given_up
            await asyncio.sleep(_TEND_EVERY_S)

    async with asyncio.TaskGroup() as tasks:
        tending = tasks.create_task(tend())
        await stopping.wait()
        tending.cancel()


class SpareFile:
    """It goes only when asked for: whatever filled the disk may take the room as soon as it is free."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / "spare"
        self.is_given_up = False

    async def give_up_if_full(self) -> None:
        with suppress(OSError):  # there is no folder yet, or no spare
            if shutil.disk_usage(self._folder).free < SPARE_BYTES:
                self._path.unlink()
                self.is_given_up = True

    async def tend(self) -> None:
        is_whole = self._path.exists() and self._path.stat().st_size == SPARE_BYTES
        if not is_whole and shutil.disk_usage(self._folder).free > 3 * SPARE_BYTES:
            # Random, since a file system may store zeros in no space.
            is_whole = bool(await asyncio.to_thread(self._path.write_bytes, os.urandom(SPARE_BYTES)))
        self.is_given_up = not is_whole
