"""Connections, transactions and migrations, for SQLite and Postgres."""

import asyncio
import errno
import hashlib
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, BigInteger, Connection, event, exc, func, literal, select
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from rankscope_store.errors import DatabaseUnavailable, DatabaseUnusable
from rankscope_store.lifeline import Lifeline
from rankscope_store.postgres import connector

# SQLSTATE classes that pass: connection, rollback, resources, operator intervention, system; and a read-only standby,
# a transaction that stood idle, and the server's own `lock_timeout`.
_PASSING_TROUBLE = ("08", "40", "53", "57", "58", "25006", "25P03", "55P03")
_IDLE_LOCK_HOLDER = "60s"
_NO_ROOM = ("53100", sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


class Database:
    def __init__(self, engine: AsyncEngine, lifeline: Lifeline | None = None) -> None:
        self._engine, self._lifeline = engine, lifeline
        self._is_sqlite = engine.dialect.name == "sqlite"
        # SQLite has one writer, and makes the others poll. They wait in line here instead.
        self._turn = asyncio.Lock() if self._is_sqlite else nullcontext()
        self._is_open = False

    @classmethod
    def sqlite(cls, path: Path) -> "Database":
        url = URL.create("sqlite+aiosqlite", database=str(path))
        engine = create_async_engine(url, connect_args={"isolation_level": None, "timeout": 30})

        @event.listens_for(engine.sync_engine, "connect")
        def configure(connection: Any, _: object) -> None:
            for setting in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
                connection.execute(f"PRAGMA {setting}")

        return cls(engine)

    @classmethod
    def postgres(cls, url: str, patience_s: float = 10) -> "Database":
        lifeline = Lifeline(connector(url), patience_s)
        engine = create_async_engine("postgresql+asyncpg://", async_creator=lifeline.connect, pool_pre_ping=True)
        return cls(engine, lifeline)

    async def open(self) -> None:
        """Brings the tables up to date. Of several processes one migrates, and the others wait for it."""
        try:
            async with self._locked("migrations") as connection:
                await connection.run_sync(_migrate)
        except CommandError as error:
            raise DatabaseUnusable(f"the database was written by a newer rankscope ({error})") from error
        except exc.DBAPIError as error:
            raise DatabaseUnusable(f"the tables cannot be set up: {error.orig}") from error
        self._is_open = True

    async def close(self) -> None:
        self._is_open = False
        with self._watching():
            await self._engine.dispose()
        if self._lifeline:
            self._lifeline.close()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncConnection]:
        self._require_open()
        async with self._connected() as connection:
            yield connection

    @asynccontextmanager
    async def writing(self, writer: str, run_id: str) -> AsyncIterator[AsyncConnection]:
        """A transaction under `writer`'s lock on the run. Keep it short: on SQLite the lock covers every run."""
        self._require_open()
        async with self._locked(f"{writer}/{run_id}") as connection:
            yield connection

    async def lock(self, connection: AsyncConnection, name: str) -> None:
        """Holds `name` until the end of a transaction from `writing`. Take several in the same order everywhere."""
        if not self._is_sqlite:
            number = int.from_bytes(hashlib.sha256(f"rankscope/{name}".encode()).digest()[:8], signed=True)
            # A holder that froze, or whose host is gone, would otherwise keep the lock for hours.
            bounded = func.set_config("idle_in_transaction_session_timeout", _IDLE_LOCK_HOLDER, True)
            await connection.execute(select(bounded, func.pg_advisory_xact_lock(literal(number, BigInteger))))

    async def ping(self) -> None:
        async with self.reading() as connection:
            await connection.execute(select(1))

    def _require_open(self) -> None:
        if not self._is_open:
            raise DatabaseUnavailable("the database is not connected yet")

    @asynccontextmanager
    async def _locked(self, name: str) -> AsyncIterator[AsyncConnection]:
        async with self._turn, self._connected() as connection:
            if self._is_sqlite:
                await connection.exec_driver_sql("BEGIN IMMEDIATE")
            await self.lock(connection, name)
            yield connection
            await connection.commit()

    def _watching(self) -> AbstractContextManager[None]:
        return self._lifeline.watching() if self._lifeline else nullcontext()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[AsyncConnection]:
        try:
            with self._watching():
                async with self._engine.connect() as connection:
                    yield connection
        except exc.TimeoutError as error:
            raise DatabaseUnavailable("every database connection is busy") from error
        except exc.DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or ""
            if (state or getattr(error.orig, "sqlite_errorcode", None)) in _NO_ROOM:
                raise DatabaseUnavailable(errno.ENOSPC, f"the database has no room left: {error.orig}") from error
            passing = isinstance(error, exc.OperationalError | exc.InterfaceError) and not state
            if passing or error.connection_invalidated or state.startswith(_PASSING_TROUBLE):
                raise DatabaseUnavailable(f"the database cannot be used: {error.orig}") from error
            raise


def _migrate(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "rankscope_store:migrations")
    command.upgrade(config, "head")
