"""The connection to Postgres."""

from collections.abc import Awaitable, Callable
from typing import Any

import asyncpg  # type: ignore[import-untyped]

from rankscope_store.errors import DatabaseUnavailable, DatabaseUnusable


def connector(url: str) -> Callable[[], Awaitable[Any]]:
    if not url.startswith(("postgresql://", "postgres://")):
        raise DatabaseUnusable("the database URL must start with postgresql://")

    async def connect() -> Any:
        # asyncpg is given the URL itself, since it knows libpq's options (sslmode) and SQLAlchemy does not.
        try:
            return await asyncpg.connect(url, timeout=10)
        except ValueError as error:
            raise DatabaseUnusable("the database URL is not valid") from error
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise DatabaseUnavailable(f"Postgres cannot be reached: {str(error) or 'timeout'}") from error

    return connect
