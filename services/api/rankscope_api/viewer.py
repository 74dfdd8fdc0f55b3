"""Gives the lines of a run's files, and keeps the files that were looked at lately."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Generic, TypeVar

from rankscope_api.problems import Problem
from rankscope_api.run_files import RunFiles, Upload, files_of, packed_sources, simulated_sources
from rankscope_api.service import ApiService, no_such_run
from rankscope_bundle.excerpts import NO_SUCH_FILE, members_named
from rankscope_bundle.kept_text import KeptText
from rankscope_bundle.sources import Source
from rankscope_bundle.walk import Unreadable
from rankscope_bundle.window import Window
from rankscope_eventlog.errors import MissingBlob
from rankscope_eventlog.threads import off_loop
from rankscope_schemas.excerpt import Excerpt
from rankscope_schemas.runs import Run
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.errors import ImpossibleRequest
from rankscope_store.runs import find_run

_MOST_BYTES = 512 << 20  # in the temporary folder, compressed
_MOST_FILE_BYTES = _MOST_BYTES // 2
_MOST_FILES, _MOST_REVISIONS = 64, 8
_READ_AT_ONCE = 2
_IDLE_S = 900
_SWEEP_S = 2  # another replica may be the one that deletes a run
_OTHER_SIMULATOR = "another version of the simulator wrote this run's files, so they cannot be written again"

Value = TypeVar("Value")


@dataclass
class _Entry(Generic[Value]):
    task: asyncio.Future[Value]
    used_at: float

    @property
    def value(self) -> Value | None:
        has_value = self.task.done() and not self.task.cancelled() and not self.task.exception()
        return self.task.result() if has_value else None


class _Recent(Generic[Value]):
    """Values by run, the least recently used first. Requests for one that is being made wait for it together."""

    def __init__(self, most: int, size_of: Callable[[Value], int] = lambda _: 0) -> None:
        self.entries: dict[tuple[str, Hashable], _Entry[Value]] = {}
        self._most, self._size_of = most, size_of

    async def get(self, key: tuple[str, Hashable], make: Callable[[], Awaitable[Value]]) -> Value:
        known = self.entries.pop(key, None)
        if known and (not known.task.done() or known.value):
            task = known.task
        else:
            task = asyncio.ensure_future(make())
            task.add_done_callback(lambda _: self._trim())
        self.entries[key] = _Entry(task, time.monotonic())
        return await asyncio.shield(task)

    def keep_only(self, is_kept: Callable[[str, float], bool]) -> None:
        self.entries = {key: entry for key, entry in self.entries.items() if is_kept(key[0], entry.used_at)}

    def _trim(self) -> None:
        sizes = {key: self._size_of(entry.value) for key, entry in self.entries.items() if entry.value}
        while len(sizes) > 1 and (len(sizes) > self._most or sum(sizes.values()) > _MOST_BYTES):
            oldest = next(iter(sizes))
            del sizes[oldest], self.entries[oldest]


class Viewer:
    def __init__(self, service: ApiService) -> None:
        self._service = service
        self._files: _Recent[RunFiles] = _Recent(_MOST_REVISIONS)
        self._texts: _Recent[KeptText] = _Recent(_MOST_FILES, lambda text: text.size_bytes)
        self._reading = asyncio.Semaphore(_READ_AT_ONCE)
        self._sweeping: asyncio.Task[None] | None = None

    async def excerpt(self, run: Run, name: str, line: int | None, first: int, last: int) -> Excerpt:
        if not self._sweeping or self._sweeping.done():
            self._sweeping = asyncio.create_task(self._sweep())
        files = await self._files.get((run.id, run.revision), partial(files_of, self._service, run))
        if name not in files.places:
            raise Problem(404, f"run {run.id} has no file {name}")
        (upload, own_name), quotes = files.places[name], files.quotes.get(name, {})
        window = Window(first, last, quotes)
        key, read = (run.id, (upload.id, own_name)), partial(self._read, upload, own_name, window.needs)
        text = await self._texts.get(key, read)
        if not text.holds(window.needs):
            self._texts.entries.pop(key, None)
            if not (text := await self._texts.get(key, read)).holds(window.needs):
                raise Problem(409, f"{name} is too large to show at that place")
        excerpt = await off_loop(text.excerpt, line, window)
        await self._service.run(run.id)  # it may have been deleted meanwhile
        shown = [its for its in excerpt.lines if its.number in quotes]
        if upload.received.simulation and not all(any(part.kind == "quoted" for part in its.parts) for its in shown):
            raise Problem(409, _OTHER_SIMULATOR)
        return excerpt.model_copy(update={"file": name})

    def _forget(self, run_id: str) -> None:
        for recent in (self._files, self._texts):
            recent.keep_only(lambda its_run, _: its_run != run_id)

    async def _read(self, upload: Upload, name: str, wanted: range) -> KeptText:
        received = upload.received
        async with self._reading:
            try:
                if received.simulation:
                    return await off_loop(_from_simulation, received.simulation, name, wanted)
                assert received.pack, "ingest has read one or the other"
                async with self._service.log.open_blob(received.pack) as pack:
                    return await off_loop(_from_pack, pack, name, wanted)
            except MissingBlob:
                raise no_such_run(received.run_id) from None
            except ImpossibleRequest:
                raise Problem(409, _OTHER_SIMULATOR) from None

    async def _sweep(self) -> None:
        """Lets go of what nobody has looked at for a while, and of deleted runs. Ends when nothing is kept."""
        while True:
            await asyncio.sleep(_SWEEP_S)
            for recent in (self._files, self._texts):
                recent.keep_only(lambda _, used_at: time.monotonic() - used_at < _IDLE_S)
            run_ids = {run_id for run_id, _ in (*self._files.entries, *self._texts.entries)}
            if not run_ids or self._service.stopping.is_set():
                return
            with suppress(OSError):
                async with self._service.database.reading() as connection:
                    for run_id in run_ids:
                        if not await find_run(connection, run_id):
                            self._forget(run_id)


def _from_simulation(simulation: Simulation, name: str, wanted: range) -> KeptText:
    with simulated_sources(simulation) as sources:
        return _kept(sources, name, wanted)


def _from_pack(pack: IO[bytes], name: str, wanted: range) -> KeptText:
    return _kept(packed_sources(pack), name, wanted)


def _kept(sources: Sequence[Source], name: str, wanted: range) -> KeptText:
    members = members_named(sources, [name])  # which closes its member when it goes
    return KeptText(next(members, Unreadable(name, NO_SUCH_FILE)), wanted, _MOST_FILE_BYTES)
