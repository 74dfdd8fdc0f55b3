"""The embedded backend: events in a SQLite file and blobs in a folder, for one process at a time."""

import asyncio
import errno
import fcntl
import json
import shutil
import sqlite3
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import aiosqlite

from rankscope_eventlog.backend import EVENTS, Stored, Stream
from rankscope_eventlog.blob_folder import BlobFolder
from rankscope_eventlog.errors import CannotOpen, Unavailable
from rankscope_eventlog.sweeping import Sweep

_LAYOUT_VERSION = 1
_LAYOUT = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
BEGIN;
CREATE TABLE IF NOT EXISTS events (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used twice, even after an erasure
    id TEXT NOT NULL UNIQUE,
    type TEXT NOT NULL,
    run_id TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_run ON events (run_id, type);
-- A queue is the events after `lent_up_to`, and those of its loans that nobody holds.
CREATE TABLE IF NOT EXISTS queues (name TEXT PRIMARY KEY, lent_up_to INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS loans (
    queue TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    held INTEGER NOT NULL,
    PRIMARY KEY (queue, sequence)
);
CREATE TRIGGER IF NOT EXISTS advance_queue AFTER INSERT ON loans BEGIN
    UPDATE queues SET lent_up_to = new.sequence WHERE name = new.queue;
END;
CREATE TRIGGER IF NOT EXISTS end_loans AFTER DELETE ON events BEGIN
    DELETE FROM loans WHERE sequence = old.sequence;
END;
UPDATE loans SET held = 0;  -- whoever held them is gone
PRAGMA user_version = {_LAYOUT_VERSION};
COMMIT;
"""
_LEND_AGAIN = """
UPDATE loans SET held = 1, attempt = attempt + 1
WHERE queue = :queue AND sequence = (SELECT min(sequence) FROM loans WHERE queue = :queue AND NOT held)
RETURNING sequence, attempt, (SELECT body FROM events WHERE events.sequence = loans.sequence)
"""
_LEND_NEXT = """
INSERT INTO loans SELECT :queue, sequence, 1, 1 FROM events
WHERE sequence > (SELECT lent_up_to FROM queues WHERE name = :queue) AND type IN (SELECT value FROM json_each(:types))
ORDER BY sequence LIMIT 1
RETURNING sequence, attempt, (SELECT body FROM events WHERE events.sequence = loans.sequence)
"""
# At the start and with each new event. It reads only up to the first event that stays, so it needs no index.
_FORGET_OLD = """
DELETE FROM events WHERE sequence < coalesce(
    (
        SELECT sequence FROM events
        WHERE (julianday('now') - julianday(json_extract(CAST(body AS TEXT), '$.time'))) * 86400 <= ?
        ORDER BY sequence LIMIT 1
    ),
    (SELECT max(sequence) + 1 FROM events)
)
"""


class EmbeddedBackend:
    """Every change is one statement, so tasks share the connection without transactions of their own."""

    def __init__(self, folder: Path, stream: Stream = EVENTS) -> None:
        self._folder, self._kept_s = folder, stream.kept_s
        self._blobs = BlobFolder(folder / "blobs")
        self._resources = AsyncExitStack()
        self._connection: aiosqlite.Connection | None = None
        self._types_by_queue: dict[str, str] = {}
        self.news = asyncio.Event()

    async def open(self) -> None:
        try:
            self._claim_folder()
            connection = aiosqlite.connect(self._folder / "events.db", isolation_level=None)
            await self._resources.enter_async_context(connection)
            [(version,)] = await connection.execute_fetchall("PRAGMA user_version")
            if version > _LAYOUT_VERSION:
                raise CannotOpen(f"{self._folder} was written by a newer rankscope")
            await connection.executescript(_LAYOUT)
            if self._kept_s:
                await connection.execute_fetchall(_FORGET_OLD, [self._kept_s])
        except (OSError, sqlite3.Error) as error:
            raise CannotOpen(f"cannot keep data in {self._folder}: {error}") from error
        self._connection = connection

    def _claim_folder(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = self._resources.enter_context((self._folder / "lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotOpen(f"another server is using {self._folder}; stop it, or choose another --data") from None
        self._blobs.prepare()

    async def close(self) -> None:
        self._connection = None
        await self._resources.aclose()

    async def run(self, statement: str, values: Any = ()) -> Any:
        """The first row of the result, if there is one."""
        if not self._connection:
            raise Unavailable("the event log is not open")
        try:
            return next(iter(await self._connection.execute_fetchall(statement, values)), None)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE):
                raise Unavailable(errno.ENOSPC, f"the event log has no room left: {error}") from error
            raise Unavailable(f"the event log cannot be used: {error}") from error

    def announce(self) -> None:
        self.news.set()
        self.news = asyncio.Event()

    async def append(self, event_id: str, event_type: str, run_id: str, body: bytes) -> Stored | None:
        added = await self.run(
            "INSERT INTO events (id, type, run_id, body) SELECT :id, :type, :run_id, :body"
            " WHERE NOT EXISTS (SELECT 1 FROM events WHERE id = :id) RETURNING sequence",
            {"id": event_id, "type": event_type, "run_id": run_id, "body": body},
        )
        self.announce()
        if self._kept_s:
            await self.run(_FORGET_OLD, [self._kept_s])
        return Stored(added[0], body) if added else await self._find("id = ?", event_id)

    async def get(self, sequence: int) -> Stored | None:
        return await self._find("sequence = ?", sequence)

    async def next_after(self, sequence: int) -> Stored | None:
        return await self._find("sequence > ? ORDER BY sequence", sequence)

    async def last_of(self, event_type: str, run_id: str) -> Stored | None:
        return await self._find("run_id = ? AND type = ? ORDER BY sequence DESC", run_id, event_type)

    async def next_of(self, event_type: str, run_id: str, after: int) -> Stored | None:
        return await self._find("run_id = ? AND type = ? AND sequence > ? ORDER BY sequence", run_id, event_type, after)

    async def _find(self, condition: str, *values: object) -> Stored | None:
        row = await self.run(f"SELECT sequence, body FROM events WHERE {condition} LIMIT 1", values)
        return Stored(*row) if row else None

    async def last_sequence(self) -> int:
        row = await self.run("SELECT seq FROM sqlite_sequence WHERE name = 'events'")
        return row[0] if row else 0

    async def erase(self, sequence: int) -> None:
        await self.run("DELETE FROM events WHERE sequence = ?", [sequence])

    async def queue(self, name: str, types: Collection[str]) -> "_Queue":
        await self.run("INSERT OR IGNORE INTO queues VALUES (?, 0)", [name])
        self._types_by_queue[name] = json.dumps(list(types))
        return _Queue(self, name, self._types_by_queue[name])

    async def backlog(self, queue: str) -> int:
        row = await self.run(
            "SELECT (SELECT count(*) FROM loans WHERE queue = name)"
            " + (SELECT count(*) FROM events WHERE sequence > lent_up_to"
            " AND type IN (SELECT value FROM json_each(:types))) FROM queues WHERE name = :queue",
            {"queue": queue, "types": self._types_by_queue.get(queue, "[]")},
        )
        return row[0] if row else 0

    async def settled_up_to(self, queue: str) -> int:
        row = await self.run(
            "SELECT coalesce((SELECT min(sequence) - 1 FROM loans WHERE queue = name), lent_up_to)"
            " FROM queues WHERE name = ?",
            [queue],
        )
        return row[0] if row else 0

    async def room_bytes(self) -> int | None:
        return shutil.disk_usage(self._folder).free

    async def put_blob(self, key: str, content: IO[bytes]) -> None:
        await asyncio.to_thread(self._blobs.put, key, content)

    @asynccontextmanager
    async def open_blob(self, key: str) -> AsyncIterator[IO[bytes]]:
        with self._blobs.open(key) as file:
            yield file

    async def has_blob(self, key: str) -> bool:
        return self._blobs.has(key)

    async def erase_blob(self, key: str) -> None:
        await asyncio.to_thread(self._blobs.erase, key)

    async def erase_run(self, run_id: str) -> None:
        await asyncio.to_thread(self._blobs.erase_run, run_id)
        await self.run("PRAGMA wal_checkpoint(TRUNCATE)")  # the write-ahead log keeps old versions of pages

    async def sweep_blobs(self, sweep: Sweep) -> int:
        return await self._blobs.sweep(sweep)


@dataclass
class _Queue:
    backend: EmbeddedBackend
    name: str
    types_json: str

    async def take(self, wait_s: float) -> "_Loan | None":
        deadline = asyncio.get_running_loop().time() + wait_s
        while True:
            news = self.backend.news  # taken before looking, so that nothing announced meanwhile is missed
            if loan := await self._lend():
                return loan
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await news.wait()
            if asyncio.get_running_loop().time() >= deadline:
                return None

    async def _lend(self) -> "_Loan | None":
        values = {"queue": self.name, "types": self.types_json}
        # The loan comes with its event: if a second read failed, the loan would stay held and nobody would have it.
        if row := await self.backend.run(_LEND_AGAIN, values) or await self.backend.run(_LEND_NEXT, values):
            sequence, attempt, body = row
            return _Loan(self.backend, self.name, Stored(sequence, body), attempt)
        return None


@dataclass
class _Loan:
    backend: EmbeddedBackend
    queue: str
    stored: Stored
    attempt: int

    async def acknowledge(self) -> None:
        await self._change("DELETE FROM loans")

    async def give_back(self, delay_s: float) -> None:
        await asyncio.sleep(delay_s)
        await self._change("UPDATE loans SET held = 0")
        self.backend.announce()

    async def keep(self) -> None:
        """A loan lasts as long as the process, so it needs no renewal."""

    async def _change(self, statement: str) -> None:
        await self.backend.run(f"{statement} WHERE queue = ? AND sequence = ?", [self.queue, self.stored.sequence])
