"""The event log from outside, with none of rankscope's code: as a subscriber gets it, and as it is stored."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Event
from typing import Any, Protocol

import httpx
import nats
import nats.errors
from nats.aio.client import Client
from nats.js.errors import NotFoundError

Message = dict[str, Any]  # a CloudEvent

_STREAM, _SUBSCRIBER = "rankscope", "drill"
_PAUSE_S = 0.1


class Log(Protocol):
    def subscribe(self, receive: Callable[[Message], None], stop: Event) -> None:
        """Passes on all that is delivered, from the first event until `stop` is set, through every outage."""

    def is_drained(self) -> bool:
        """Whether no event is on loan or waits to be delivered again."""

    def stored(self) -> list[Message]: ...


@dataclass(frozen=True)
class EmbeddedLog:
    api_url: str
    rows: Callable[[str], list[Any]]

    def subscribe(self, receive: Callable[[Message], None], stop: Event) -> None:
        last_id = "0"
        with httpx.Client(base_url=self.api_url, timeout=2, trust_env=False) as http:
            while not stop.wait(_PAUSE_S):
                resume = {"Last-Event-ID": last_id}
                with suppress(httpx.TransportError), http.stream("GET", "/api/events", headers=resume) as response:
                    fields: dict[str, str] = {}
                    for line in response.iter_lines():
                        if line:
                            name, _, fields[name] = line.partition(": ")
                        elif "data" in fields:  # an event counts only once it is whole
                            receive(json.loads(fields.pop("data")))
                            last_id = fields["id"]

    def is_drained(self) -> bool:
        return not self.rows("SELECT 1 FROM loans")

    def stored(self) -> list[Message]:
        return [json.loads(body) for (body,) in self.rows("SELECT body FROM events ORDER BY sequence")]


@dataclass(frozen=True)
class NatsLog:
    url: str

    async def _connect(self) -> Client:
        async def expected(_: Exception) -> None:
            """Servers are being killed."""

        servers = self.url.split(",")
        return await nats.connect(servers, max_reconnect_attempts=-1, reconnect_time_wait=_PAUSE_S, error_cb=expected)

    def subscribe(self, receive: Callable[[Message], None], stop: Event) -> None:
        async def follow() -> None:
            async with await self._connect() as client:
                await client.jetstream().add_consumer(_STREAM, durable_name=_SUBSCRIBER, ack_wait=5)
                subscription = await client.jetstream().pull_subscribe_bind(_SUBSCRIBER, _STREAM)
                while not stop.is_set():
                    try:
                        [message] = await subscription.fetch(1, timeout=0.5)
                        receive(json.loads(message.data))
                        await message.ack()
                    except (nats.errors.Error, TimeoutError):
                        await asyncio.sleep(_PAUSE_S)

        asyncio.run(follow())

    def is_drained(self) -> bool:
        async def ask() -> bool:
            async with await self._connect() as client:
                consumers = await client.jetstream().consumers_info(_STREAM)
                return not any(consumer.num_pending or consumer.num_ack_pending for consumer in consumers)

        time.sleep(_PAUSE_S)
        with suppress(nats.errors.Error, TimeoutError):
            return asyncio.run(ask())
        return False

    def stored(self) -> list[Message]:
        async def read() -> list[Message]:
            messages = []
            async with await self._connect() as client:
                jetstream = client.jetstream(timeout=30)
                for sequence in range((await jetstream.stream_info(_STREAM)).state.last_seq):
                    with suppress(NotFoundError):
                        messages.append(json.loads((await jetstream.get_msg(_STREAM, sequence + 1)).data or b""))
            return messages

        return asyncio.run(read())
