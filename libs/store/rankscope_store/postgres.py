"""The connection to Postgres. No message quotes the URL, which may hold a password."""

import os
import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import asyncpg  # type: ignore[import-untyped]

from rankscope_store.errors import DatabaseUnavailable, DatabaseUnusable

_NOT_VALID = (
    "the database URL is not valid: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "and in a password write @ / ? # [ ] and % as %40 %2F %3F %23 %5B %5D and %25"
)
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")


def connector(url: str) -> Callable[[], Awaitable[Any]]:
    if not url.startswith(("postgresql://", "postgres://")):
        raise DatabaseUnusable("the database URL must start with postgresql://")
    tls = _tls_settings(url)
    # By itself asyncpg would ignore the authority, trust any certificate, and fall back to plain text.
    mode = "verify-full" if "sslrootcert" in tls and "sslmode" not in tls else None

    async def connect() -> Any:
        # asyncpg is given the URL itself, since it knows libpq's options and variables, and SQLAlchemy does not.
        try:
            return await asyncpg.connect(url, timeout=10, ssl=mode)
        except asyncpg.ClientConfigurationError as error:
            raise DatabaseUnusable(f"the database's settings cannot be used: {error.args[0]}") from error
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise DatabaseUnavailable(f"Postgres cannot be reached: {_explained(error, tls)}") from error
        except (ValueError, OverflowError):  # whose message may quote a piece of the password
            raise DatabaseUnusable(_NOT_VALID) from None

    return connect


def _tls_settings(url: str) -> dict[str, str]:
    """From the URL, or else from the PG* variables."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise DatabaseUnusable(_NOT_VALID) from None
    # The rest of such a password would be looked up as a host, or quoted as a database that does not exist.
    if parts.netloc.count("@") > 1 or "@" in parts.path + parts.fragment:
        raise DatabaseUnusable(_NOT_VALID)
    query = dict(parse_qsl(parts.query))
    given = {name: query.get(name) or os.environ.get(f"PG{name.upper()}") for name in ("sslmode", *_FILES)}
    return {name: value for name, value in given.items() if value}


def _explained(error: Exception, tls: Mapping[str, str]) -> str:
    said = str(error) or "timeout"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted; check sslrootcert and the URL's host: {error.verify_message}"
    if "rejected SSL upgrade" in said:
        return f"TLS is asked for and the server offers none, so it was sent nothing: {said}"
    if isinstance(error, asyncpg.ConnectionDoesNotExistError | ConnectionResetError) and "sslcert" in tls:
        return f"it hung up, as it does if it does not trust sslcert={tls['sslcert']}: {said}"
    if isinstance(error, ssl.SSLError | FileNotFoundError | PermissionError | IsADirectoryError):  # these name no file
        files = [f"{name}={tls[name]}" for name in _FILES if name in tls]
        return f"{said}; check {', '.join(files)}" if files else said
    return said
