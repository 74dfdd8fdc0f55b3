"""The cluster backend: a NATS JetStream stream and object store. It uses nothing newer than NATS 2.9."""

import asyncio
import hashlib
import io
import logging
import tempfile
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from math import inf
from typing import IO, cast

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError
from nats.js.object_store import OBJ_CHUNKS_PRE_TEMPLATE, OBJ_STREAM_TEMPLATE, ObjectStore

from rankscope_eventlog.backend import EVENTS, Stored, Stream
from rankscope_eventlog.errors import CannotOpen, MissingBlob, Unavailable
from rankscope_schemas.events import SUBJECT_PREFIX, subject_of

BUCKET = "rankscope"
_DUPLICATE_WINDOW_S = 600
_CHUNK_BYTES = 512 * 1024  # each chunk costs a round trip

logger = logging.getLogger(__name__)


@contextmanager
def _reaching(client: Client) -> Iterator[None]:
    if not client.is_connected:  # or the client would buffer the request until it times out
        raise Unavailable("NATS is not connected")
    try:
        yield
    except (nats.errors.Error, TimeoutError) as error:
        raise Unavailable(f"NATS did not do as asked: {str(error) or 'timeout'}") from error


class JetStreamBackend:
    """`url` may list several servers, with commas. A silent worker loses its event after `loan_s`."""

    _objects: ObjectStore

    def __init__(self, url: str, loan_s: float = 15, stream: Stream = EVENTS) -> None:
        self._holds, self._name = stream, stream.name
        self._servers = [server if "://" in server else f"nats://{server}" for server in url.split(",")]
        self._loan_s = loan_s
        self._client = Client()
        self._stream = self._client.jetstream(timeout=10)
        self._is_open = False

    async def open(self) -> None:
        if not (self._client.is_connected or self._client.is_reconnecting):
            await self._connect()
        with _reaching(self._client):
            await self._ensure_stream()
            try:
                self._objects = await self._stream.object_store(BUCKET)
            except NotFoundError:
                self._objects = await self._stream.create_object_store(BUCKET)
        self._is_open = True

    async def _connect(self) -> None:
        async def report(error: Exception) -> None:
            logger.warning("waiting: NATS: %s", str(error) or type(error).__name__)

        try:
            await self._client.connect(
                self._servers, name="rankscope", max_reconnect_attempts=-1, reconnect_time_wait=1, error_cb=report
            )
        except (nats.errors.Error, ValueError) as error:
            raise CannotOpen(f"the NATS URL cannot be used: {error}") from error

    async def _ensure_stream(self) -> None:
        """An existing stream keeps its settings, such as replicas, and only gains the subjects that it lacks."""
        # Listed one by one, so that other events under the prefix can have a stream of their own.
        subjects = {subject_of(event_type, "*") for event_type in self._holds.types}
        try:
            config = (await self._stream.stream_info(self._name)).config
        except NotFoundError:
            kept_s = self._holds.kept_s
            window_s = min(_DUPLICATE_WINDOW_S, kept_s or inf)  # NATS refuses a longer one
            await self._stream.add_stream(
                name=self._name, subjects=sorted(subjects), duplicate_window=window_s, max_age=kept_s
            )
            return
        if not subjects <= set(config.subjects or []):
            await self._stream.update_stream(config, subjects=sorted(subjects.union(config.subjects or [])))

    async def close(self) -> None:
        self._is_open = False
        if self._client.is_connected or self._client.is_reconnecting:
            with suppress(nats.errors.Error, OSError):
                await self._client.close()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if not self._is_open:
            raise Unavailable("NATS is not connected yet")
        with _reaching(self._client):
            yield

    async def append(self, event_id: str, event_type: str, run_id: str, body: bytes) -> Stored | None:
        headers = {"Nats-Msg-Id": event_id, "Content-Type": "application/cloudevents+json"}
        with self._in_use():
            receipt = await self._stream.publish(subject_of(event_type, run_id), body, headers=headers)
        return await self.get(receipt.seq) if receipt.duplicate else Stored(receipt.seq, body)

    async def get(self, sequence: int) -> Stored | None:
        with self._in_use():
            return await _found(self._stream.get_msg(self._name, sequence))

    async def next_after(self, sequence: int) -> Stored | None:
        with self._in_use():
            return await _found(self._stream.get_msg(self._name, sequence + 1, f"{SUBJECT_PREFIX}.>", next=True))

    async def last_of(self, event_type: str, run_id: str) -> Stored | None:
        with self._in_use():
            return await _found(self._stream.get_last_msg(self._name, subject_of(event_type, run_id)))

    async def next_of(self, event_type: str, run_id: str, after: int) -> Stored | None:
        with self._in_use():
            return await _found(self._stream.get_msg(self._name, after + 1, subject_of(event_type, run_id), next=True))

    async def last_sequence(self) -> int:
        with self._in_use():
            return (await self._stream.stream_info(self._name)).state.last_seq

    async def erase(self, sequence: int) -> None:
        with self._in_use():
            try:
                await self._stream.delete_msg(self._name, sequence)
            except APIError:
                if await self.get(sequence):  # otherwise another worker was first
                    raise

    async def queue(self, name: str, types: Collection[str]) -> "_Queue":
        # NATS 2.9 allows a consumer only one filter, so it takes every event, and passes over those of other types.
        with self._in_use():
            await self._stream.add_consumer(self._name, durable_name=name, ack_wait=self._loan_s)
            subscription = await self._stream.pull_subscribe_bind(name, self._name)
        return _Queue(self._client, subscription, tuple(subject_of(event_type, "") for event_type in types))

    async def put_blob(self, key: str, content: IO[bytes]) -> None:
        meta = api.ObjectMeta(name=key, options=api.ObjectMetaOptions(max_chunk_size=_CHUNK_BYTES))
        with self._in_use():
            try:
                await self._objects.get_info(key)
            except NotFoundError:
                await self._objects.put(key, cast(io.BufferedIOBase, content), meta)

    @asynccontextmanager
    async def open_blob(self, key: str) -> AsyncIterator[IO[bytes]]:
        with tempfile.TemporaryFile() as file:
            with self._in_use():
                try:
                    await self._download(await self._objects.get_info(key), file)
                except NotFoundError:
                    raise MissingBlob(key) from None
            file.seek(0)
            yield file

    async def _download(self, blob: api.ObjectInfo, file: IO[bytes]) -> None:
        """The client's own `get` stalls a quarter of a second at flow control, and for ever at an erased chunk."""
        stream = OBJ_STREAM_TEMPLATE.format(bucket=BUCKET)
        subject = OBJ_CHUNKS_PRE_TEMPLATE.format(bucket=BUCKET, obj=blob.nuid)
        digest, sequence = hashlib.sha256(), 0
        for _ in range(blob.chunks or 0):
            chunk = await self._stream.get_msg(stream, sequence + 1, subject, next=True)
            sequence = chunk.seq or 0
            digest.update(chunk.data or b"")
            await asyncio.to_thread(file.write, chunk.data or b"")
        if not (blob.digest or "").endswith(urlsafe_b64encode(digest.digest()).decode()):
            raise Unavailable(f"NATS gave other bytes than it took for {blob.name}")

    async def erase_blob(self, key: str) -> None:
        with self._in_use(), suppress(NotFoundError):
            await self._objects.delete(key)


async def _found(request: Awaitable[api.RawStreamMsg]) -> Stored | None:
    try:
        message = await request
    except NotFoundError:
        return None
    return Stored(message.seq or 0, message.data or b"")


@dataclass
class _Queue:
    client: Client
    subscription: JetStreamContext.PullSubscription
    subject_prefixes: tuple[str, ...]

    async def take(self, wait_s: float) -> "_Loan | None":
        with _reaching(self.client), suppress(TimeoutError):
            while True:
                [message] = await self.subscription.fetch(1, timeout=wait_s)
                if message.subject.startswith(self.subject_prefixes):
                    stored = Stored(message.metadata.sequence.stream, message.data)
                    return _Loan(self.client, message, stored, message.metadata.num_delivered)
                await message.ack()
        return None


@dataclass
class _Loan:
    client: Client
    message: Msg
    stored: Stored
    attempt: int

    async def acknowledge(self) -> None:
        with _reaching(self.client):
            await self.message.ack()

    async def give_back(self, delay_s: float) -> None:
        with _reaching(self.client):
            await self.message.nak(delay_s)

    async def keep(self) -> None:
        with _reaching(self.client):
            await self.message.in_progress()
