"""The connection to NATS."""

import asyncio
import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import nats.errors
from nats.aio.client import Client

from rankscope_eventlog.errors import CannotOpen, Unavailable
from rankscope_eventlog.nats_access import NatsAccess
from rankscope_eventlog.nats_options import NatsOptions

logger = logging.getLogger(__name__)


async def connect(client: Client, url: str, options: NatsOptions) -> None:
    """Waits as long as it takes, also for a server that refuses us: its settings may be the ones that are behind."""

    async def report(error: Exception) -> None:
        logger.warning("waiting: NATS: %s", _explained(error))

    access = NatsAccess.of(url, options)
    try:
        await client.connect(
            access.servers,
            user=access.user,
            password=access.password,
            token=access.token,
            tls=access.tls,
            name="rankscope",
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            # A server that is frozen, or whose host is gone, closes no connection.
            ping_interval=3,
            max_outstanding_pings=3,
            flush_timeout=10,
            error_cb=report,
        )
    except (nats.errors.Error, ValueError) as error:
        raise CannotOpen(f"the NATS URL cannot be used: {error}") from error


def _explained(error: Exception) -> str:
    said = str(error) or type(error).__name__
    match error:
        case nats.errors.SecureConnWantedError():
            return "TLS is asked for and the server offers none, so it was sent nothing"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted; check --nats-ca and the URL's host: {error.verify_message}"
        case ssl.SSLError() if "CERTIFICATE" in said or "UNKNOWN_CA" in said:
            return f"it wants a client certificate that it trusts; check --nats-cert and --nats-key: {said}"
        case _ if "authorization violation" in said.lower():
            return "it refuses the user and password, or the token, in the URL (Authorization Violation)"
    return said


@contextmanager
def reaching(client: Client) -> Iterator[None]:
    if not client.is_connected:  # or the client would buffer the request until it times out
        raise Unavailable("NATS is not connected")
    with _keeping_cancellation():
        try:
            yield
        except (nats.errors.Error, TimeoutError) as error:
            raise Unavailable(f"NATS did not do as asked: {str(error) or 'timeout'}") from error


@contextmanager
def _keeping_cancellation() -> Iterator[None]:
    """nats-py drops one that comes during a flush, and on Python 3.11 one that comes with the answer to a request."""
    before = _cancellations()
    try:
        yield
    except Exception:
        if _cancellations() <= before:
            raise
    if _cancellations() > before:
        raise asyncio.CancelledError


def _cancellations() -> int:
    return task.cancelling() if (task := asyncio.current_task()) else 0
