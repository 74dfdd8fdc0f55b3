"""The cluster backend: a NATS JetStream stream and object store. It uses nothing newer than NATS 2.9."""

import errno
import tempfile
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from math import inf
from typing import IO

import nats.errors
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from rankscope_eventlog.backend import EVENTS, Stored, Stream
from rankscope_eventlog.errors import Unavailable
from rankscope_eventlog.jetstream_blobs import BLOB_STREAM, BlobBucket
from rankscope_eventlog.jetstream_leader import LeaderWatch
from rankscope_eventlog.jetstream_messages import message_or_none
from rankscope_eventlog.jetstream_queue import DurableQueue
from rankscope_eventlog.jetstream_spare import JetStreamSpare
from rankscope_eventlog.jetstream_streams import create_replicated, lacks_room, raise_replicas, room_in
from rankscope_eventlog.nats_client import connect, reaching
from rankscope_eventlog.nats_link import Link
from rankscope_eventlog.nats_options import NatsOptions
from rankscope_eventlog.sweeping import Sweep
from rankscope_schemas.events import SUBJECT_PREFIX, subject_of

_DUPLICATE_WINDOW_S = 600


class JetStreamBackend:
    """`url` may list several servers, with commas. A silent worker loses its event after `loan_s`."""

    def __init__(
        self, url: str, loan_s: float = 15, stream: Stream = EVENTS, options: NatsOptions | None = None
    ) -> None:
        self._holds, self._name = stream, stream.name
        self._url, self._options, self._loan_s = url, options or NatsOptions(), loan_s
        self._client = Link()
        self._stream = self._client.jetstream(timeout=10)
        self._blobs = BlobBucket(self._stream)
        self._leaders: dict[str, LeaderWatch] = {}  # of the streams that are replicated
        self._replicas = 1
        self._is_open = False

    async def open(self) -> None:
        if not (self._client.is_connected or self._client.is_reconnecting):
            await connect(self._client, self._url, self._options)
        with reaching(self._client):
            await create_replicated(self._ensure_stream, self._options.replicas)
            await create_replicated(self._blobs.prepare, self._options.replicas)
            for name in (self._name, BLOB_STREAM):
                self._replicas = await raise_replicas(self._stream, name, self._options.replicas)
                if self._replicas > 1:
                    self._leaders[name] = LeaderWatch(self._stream, name)
        self._is_open = True

    async def _ensure_stream(self, replicas: int) -> None:
        """An existing stream keeps its settings, and only gains the subjects that it lacks."""
        # Listed one by one, so that other events under the prefix can have a stream of their own.
        subjects = {subject_of(event_type, "*") for event_type in self._holds.types}
        try:
            config = (await self._stream.stream_info(self._name)).config
        except NotFoundError:
            kept_s = self._holds.kept_s
            window_s = min(_DUPLICATE_WINDOW_S, kept_s or inf)  # NATS refuses a longer one
            await self._stream.add_stream(
                name=self._name,
                subjects=sorted(subjects),
                duplicate_window=window_s,
                max_age=kept_s,
                num_replicas=replicas,
            )
            return
        if not subjects <= set(config.subjects or []):
            await self._stream.update_stream(config, subjects=sorted(subjects.union(config.subjects or [])))

    async def close(self) -> None:
        self._is_open = False
        for leader in self._leaders.values():
            leader.close()
        if self._client.is_connected or self._client.is_reconnecting:
            with suppress(nats.errors.Error, OSError):
                await self._client.close()
        self._client.hang_up()  # of a greeting that was cut short

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if not self._is_open:
            raise Unavailable("NATS is not connected yet")
        with reaching(self._client):
            try:
                yield
            except APIError as error:
                if lacks_room(error):
                    raise Unavailable(errno.ENOSPC, f"NATS has no room left: {error.description}") from error
                raise

    @asynccontextmanager
    async def _reading(self, stream: str) -> AsyncIterator[None]:
        with self._in_use():
            if leader := self._leaders.get(stream):
                await leader.caught_up()
            yield

    async def append(self, event_id: str, event_type: str, run_id: str, body: bytes) -> Stored | None:
        headers = {"Nats-Msg-Id": event_id, "Content-Type": "application/cloudevents+json"}
        with self._in_use():
            receipt = await self._stream.publish(subject_of(event_type, run_id), body, headers=headers)
        if not receipt.seq:
            raise Unavailable(f"NATS is still storing an earlier copy of event {event_id}")
        return await self.get(receipt.seq) if receipt.duplicate else Stored(receipt.seq, body)

    async def get(self, sequence: int) -> Stored | None:
        async with self._reading(self._name):
            return await _found(self._stream.get_msg(self._name, sequence))

    async def next_after(self, sequence: int) -> Stored | None:
        async with self._reading(self._name):
            return await _found(self._stream.get_msg(self._name, sequence + 1, f"{SUBJECT_PREFIX}.>", next=True))

    async def last_of(self, event_type: str, run_id: str) -> Stored | None:
        async with self._reading(self._name):
            return await _found(self._stream.get_last_msg(self._name, subject_of(event_type, run_id)))

    async def next_of(self, event_type: str, run_id: str, after: int) -> Stored | None:
        async with self._reading(self._name):
            return await _found(self._stream.get_msg(self._name, after + 1, subject_of(event_type, run_id), next=True))

    async def last_sequence(self) -> int:
        async with self._reading(self._name):
            return (await self._stream.stream_info(self._name)).state.last_seq

    async def erase(self, sequence: int) -> None:
        with self._in_use():
            try:
                await self._stream.delete_msg(self._name, sequence)
            except APIError:
                if await self.get(sequence):  # otherwise another worker was first
                    raise

    async def queue(self, name: str, types: Collection[str]) -> DurableQueue:
        queue = DurableQueue(self._client, self._stream, self._name, name, types, self._loan_s)
        with self._in_use():
            await queue.open()
        return queue

    async def backlog(self, queue: str) -> int:
        with self._in_use():
            consumer = await self._stream.consumer_info(self._name, queue)
        return (consumer.num_pending or 0) + (consumer.num_ack_pending or 0)

    async def settled_up_to(self, queue: str) -> int:
        with self._in_use():
            try:
                floor = (await self._stream.consumer_info(self._name, queue)).ack_floor
            except NotFoundError:
                return 0
        return floor.stream_seq if floor else 0

    async def room_bytes(self) -> int | None:
        with self._in_use():
            return room_in(await self._stream.account_info(), self._replicas)

    def spare(self) -> JetStreamSpare:
        return JetStreamSpare(self._stream, self._in_use, lambda: self._replicas)

    async def put_blob(self, key: str, content: IO[bytes]) -> None:
        with self._in_use():
            await self._blobs.put(key, content)

    @asynccontextmanager
    async def open_blob(self, key: str) -> AsyncIterator[IO[bytes]]:
        with tempfile.TemporaryFile() as file:
            async with self._reading(BLOB_STREAM):
                await self._blobs.download(key, file)
            file.seek(0)
            yield file

    async def has_blob(self, key: str) -> bool:
        async with self._reading(BLOB_STREAM):
            return await self._blobs.has(key)

    async def erase_blob(self, key: str) -> None:
        async with self._reading(BLOB_STREAM):
            await self._blobs.erase(key)

    async def erase_run(self, run_id: str) -> None:
        async with self._reading(BLOB_STREAM):
            await self._blobs.erase_run(run_id)

    async def sweep_blobs(self, sweep: Sweep) -> int:
        async with self._reading(BLOB_STREAM):
            return await self._blobs.sweep(sweep, self._client)


async def _found(request: Awaitable[api.RawStreamMsg]) -> Stored | None:
    if (message := await message_or_none(request)) is None:
        return None
    return Stored(message.seq or 0, message.data or b"")
