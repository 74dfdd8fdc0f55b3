"""A queue as a durable pull consumer, for the cluster backend."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from rankscope_eventlog.backend import Stored
from rankscope_eventlog.nats_client import reaching
from rankscope_schemas.events import subject_of


class DurableQueue:
    """NATS 2.9 allows a consumer only one filter, so it takes every event, and passes over those of other types."""

    _subscription: JetStreamContext.PullSubscription

    def __init__(
        self, client: Client, jetstream: JetStreamContext, stream: str, name: str, types: Collection[str], loan_s: float
    ) -> None:
        self._client, self._jetstream, self._stream, self._name, self._loan_s = client, jetstream, stream, name, loan_s
        self._subject_prefixes = tuple(subject_of(event_type, "") for event_type in types)
        self._heard_at = asyncio.get_running_loop().time()

    async def open(self) -> None:
        await self._create()
        self._subscription = await self._jetstream.pull_subscribe_bind(self._name, self._stream)

    async def _create(self) -> None:
        await self._jetstream.add_consumer(self._stream, durable_name=self._name, ack_wait=self._loan_s)

    async def take(self, wait_s: float) -> "_Loan | None":
        clock = asyncio.get_running_loop().time
        with reaching(self._client):
            if clock() - self._heard_at > self._loan_s:
                await self._restore_if_lost()
                self._heard_at = clock()
            with suppress(TimeoutError):
                while True:
                    [message] = await self._subscription.fetch(1, timeout=wait_s)
                    self._heard_at = clock()
                    if message.subject.startswith(self._subject_prefixes):
                        stored = Stored(message.metadata.sequence.stream, message.data)
                        return _Loan(self._client, message, stored, message.metadata.num_delivered)
                    await message.ack()
        return None

    async def _restore_if_lost(self) -> None:
        """A consumer that NATS has lost looks like an empty one. Its successor starts over, which handlers bear."""
        try:
            await self._jetstream.consumer_info(self._stream, self._name)
        except NotFoundError:
            await self._create()


@dataclass
class _Loan:
    client: Client
    message: Msg
    stored: Stored
    attempt: int

    async def acknowledge(self) -> None:
        with reaching(self.client):
            await self.message.ack()

    async def give_back(self, delay_s: float) -> None:
        with reaching(self.client):
            await self.message.nak(delay_s)

    async def keep(self) -> None:
        with reaching(self.client):
            await self.message.in_progress()
