"""The connection to NATS."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import nats.errors
from nats.aio.client import Client

from rankscope_eventlog.errors import CannotOpen, Unavailable
from rankscope_eventlog.nats_options import NatsOptions

logger = logging.getLogger(__name__)


async def connect(client: Client, url: str, options: NatsOptions) -> None:
    """Waits as long as it takes. `url` may list several servers, with commas."""

    async def report(error: Exception) -> None:
        logger.warning("waiting: NATS: %s", str(error) or type(error).__name__)

    servers = [server if "://" in server else f"nats://{server}" for server in url.split(",")]
    try:
        await client.connect(
            servers, name="rankscope", max_reconnect_attempts=-1, reconnect_time_wait=1, error_cb=report
        )
    except (nats.errors.Error, ValueError) as error:
        raise CannotOpen(f"the NATS URL cannot be used: {error}") from error


@contextmanager
def reaching(client: Client) -> Iterator[None]:
    if not client.is_connected:  # or the client would buffer the request until it times out
        raise Unavailable("NATS is not connected")
    try:
        yield
    except (nats.errors.Error, TimeoutError) as error:
        raise Unavailable(f"NATS did not do as asked: {str(error) or 'timeout'}") from error
