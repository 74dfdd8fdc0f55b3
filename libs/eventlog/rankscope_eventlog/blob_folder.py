"""Blobs as files in a folder, for the embedded backend."""

import asyncio
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from rankscope_eventlog.errors import MissingBlob
from rankscope_eventlog.sweeping import Sweep


class BlobFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._unfinished = root / ".unfinished"
        self._naming = threading.Lock()  # held to give a blob its name, to renew it, and to take the name away

    def prepare(self) -> None:
        shutil.rmtree(self._unfinished, ignore_errors=True)
        self._unfinished.mkdir(parents=True)

    def put(self, key: str, content: IO[bytes]) -> None:
        """The blob is whole and on disk before it has its name, and so before any event can refer to it."""
        path = self._root / key
        with self._naming, suppress(FileNotFoundError):
            os.utime(path)  # young again, so that no sweep takes it
            return
        with tempfile.TemporaryDirectory(dir=self._unfinished) as scratch:
            draft = Path(scratch, "blob")
            with draft.open("wb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
            _sync(draft)
            with self._naming:
                path.parent.mkdir(exist_ok=True)
                draft.replace(path)
        with suppress(FileNotFoundError):  # the run was deleted just now
            _sync(path.parent)
        _sync(self._root)

    def has(self, key: str) -> bool:
        return (self._root / key).is_file()

    def open(self, key: str) -> IO[bytes]:
        try:
            return (self._root / key).open("rb")
        except FileNotFoundError:
            raise MissingBlob(key) from None

    def erase(self, key: str, if_before: datetime | None = None) -> bool:
        path = self._root / key
        with self._naming, suppress(FileNotFoundError):
            if not if_before or _written_at(path) < if_before:
                path.unlink()
                with suppress(OSError):  # the run has other blobs
                    path.parent.rmdir()
                return True
        return False

    def erase_run(self, run_id: str) -> None:
        with self._naming, suppress(FileNotFoundError):
            shutil.rmtree(self._root / run_id)

    async def sweep(self, sweep: Sweep) -> int:
        swept = 0
        for run_id in set(await asyncio.to_thread(os.listdir, self._root)) - {self._unfinished.name}:
            for key, written_at in await asyncio.to_thread(self._blobs_of, run_id):
                if await sweep.takes(key, written_at):
                    swept += await asyncio.to_thread(self.erase, key, sweep.before)
        return swept

    def _blobs_of(self, run_id: str) -> list[tuple[str, datetime]]:
        with suppress(FileNotFoundError, NotADirectoryError):
            paths = (self._root / run_id).iterdir()
            return [(f"{run_id}/{path.name}", _written_at(path)) for path in paths if path.is_file()]
        return []


def _written_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
