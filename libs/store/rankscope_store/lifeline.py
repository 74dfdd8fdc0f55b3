"""Cuts the connections to a Postgres that is frozen, or whose host is gone: neither closes them.

A limit on each statement's time would do that too, but would fail a long migration, and every retry of it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rankscope_store.errors import DatabaseUnavailable, DatabaseUnusable


class Lifeline:
    """Once a use of the database has lasted `patience_s`, a new connection has as long to show that it answers."""

    def __init__(self, connect: Callable[[], Awaitable[Any]], patience_s: float) -> None:
        self._connect, self._patience_s = connect, patience_s
        self._server_starts: dict[Any, object] = {}  # by connection
        self._check: asyncio.Task[None] | None = None

    async def connect(self) -> Any:
        connection = await self._connect()
        self._server_starts = {one: start for one, start in self._server_starts.items() if not one.is_closed()}
        self._server_starts[connection] = None
        try:
            self._server_starts[connection] = await connection.fetchval("SELECT pg_postmaster_start_time()")
        except BaseException as error:
            connection.terminate()
            if isinstance(error, Exception):
                raise DatabaseUnavailable(f"Postgres cannot be reached: {error}") from error
            raise
        return connection

    @contextmanager
    def watching(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            timer = loop.call_later(self._patience_s, check)
            if not self._check or self._check.done():
                self._check = loop.create_task(self.cut_dead_connections())

        timer = loop.call_later(self._patience_s, check)
        try:
            yield
        finally:
            timer.cancel()

    def close(self) -> None:
        if self._check:
            self._check.cancel()

    async def cut_dead_connections(self) -> None:
        """All, if the server is silent; or those to an earlier server, if another has taken its address."""
        suspects, living = dict(self._server_starts), set()
        try:
            async with asyncio.timeout(self._patience_s):
                probe = await self.connect()
                living = {self._server_starts[probe], None}
                await probe.close()
        except (DatabaseUnavailable, DatabaseUnusable) as error:
            if not isinstance(error.__cause__, OSError):
                return  # a refusal, as for too many connections, is an answer
        except TimeoutError:
            pass
        for connection, start in suspects.items():
            if start not in living:
                connection.terminate()
