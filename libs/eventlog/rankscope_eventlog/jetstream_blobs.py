"""Blobs in JetStream's object store, for the cluster backend.

The messages are the object store's own, so `nats object` reads them. They are written here and not by the client, so
that a chunk's subject names its blob: then a run's chunks can be found though their writer died before it was done.
"""

import asyncio
import errno
import hashlib
import json
import secrets
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO, cast

import nats.errors
from nats.aio.client import Client
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError
from nats.js.kv import MSG_ROLLUP_SUBJECT
from nats.js.object_store import OBJ_CHUNKS_PRE_TEMPLATE, OBJ_META_PRE_TEMPLATE, OBJ_STREAM_TEMPLATE

from rankscope_eventlog.errors import MissingBlob, Unavailable
from rankscope_eventlog.jetstream_messages import message_or_none
from rankscope_eventlog.sweeping import RENEWED_AFTER, Sweep, is_of_a_run

BUCKET = "rankscope"
BLOB_STREAM = OBJ_STREAM_TEMPLATE.format(bucket=BUCKET)
_CHUNKS = OBJ_CHUNKS_PRE_TEMPLATE.format(bucket=BUCKET, obj="")  # and then <run id>.<hash>.<attempt>
_LABELS = OBJ_META_PRE_TEMPLATE.format(bucket=BUCKET, obj="")
_CHUNK_BYTES = 512 * 1024  # each chunk costs a round trip
_LISTING_WAIT_S = 60


@dataclass(frozen=True)
class _Message:
    sequence: int
    subject: str
    time: datetime
    data: bytes

    @property
    def info(self) -> api.ObjectInfo:
        """Of a label: the message that gives a blob its name, once all its chunks are stored."""
        return cast(api.ObjectInfo, api.ObjectInfo.from_response(json.loads(self.data)))


class BlobBucket:
    def __init__(self, jetstream: JetStreamContext) -> None:
        self._jetstream = jetstream

    async def prepare(self, replicas: int = 1) -> None:
        try:
            await self._jetstream.object_store(BUCKET)
        except NotFoundError:
            await self._jetstream.create_object_store(BUCKET, replicas=replicas)

    async def put(self, key: str, content: IO[bytes]) -> None:
        """An old blob is written anew, since a sweep may be erasing it just now."""
        label = await self._label(key)
        if label and (datetime.now(UTC) - label.time < RENEWED_AFTER or not is_of_a_run(key)):
            return
        nuid, digest, size, chunks = f"{key.replace('/', '.')}.{secrets.token_hex(8)}", hashlib.sha256(), 0, 0
        try:
            while chunk := await asyncio.to_thread(content.read, _CHUNK_BYTES):
                await self._jetstream.publish(_CHUNKS + nuid, chunk)
                digest.update(chunk)
                size, chunks = size + len(chunk), chunks + 1
        except APIError:  # NATS is there and has refused: it may be full
            with suppress(nats.errors.Error):
                await self._erase_chunks(nuid)
            raise
        info = api.ObjectInfo(key, BUCKET, nuid, size, chunks=chunks, digest=_spelt(digest.digest()))
        info.mtime, info.options = datetime.now(UTC).isoformat(), api.ObjectMetaOptions(max_chunk_size=_CHUNK_BYTES)
        replacing = {api.Header.ROLLUP.value: MSG_ROLLUP_SUBJECT}
        await self._jetstream.publish(_label_subject(key), json.dumps(info.as_dict()).encode(), headers=replacing)

    async def has(self, key: str) -> bool:
        return bool(await self._label(key))

    async def download(self, key: str, file: IO[bytes]) -> None:
        tried = None
        while (label := await self._label(key)) and label != tried:  # another label: it was written anew meanwhile
            if await self._download(label.info, file):
                return
            tried = label
            file.seek(0)
        raise MissingBlob(key)

    async def _download(self, blob: api.ObjectInfo, file: IO[bytes]) -> bool:
        """The client's own `get` stalls a quarter of a second at flow control, and for ever at an erased chunk."""
        digest, sequence = hashlib.sha256(), 0
        for _ in range(blob.chunks or 0):
            if not (chunk := await self._next(_CHUNKS + blob.nuid, sequence)):
                return False
            sequence = chunk.sequence
            digest.update(chunk.data)
            await asyncio.to_thread(file.write, chunk.data)
        if blob.digest != _spelt(digest.digest()):
            raise OSError(errno.EIO, f"NATS gave other bytes than it took for {blob.name}")
        return True

    async def erase(self, key: str) -> None:
        if label := await self._label(key):
            await self._erase_message(label)
            await self._erase_chunks(label.info.nuid)

    async def erase_run(self, run_id: str) -> None:
        subject = None
        async for chunk in self._each(f"{_CHUNKS}{run_id}.>"):
            if chunk.subject != subject and (label := await self._label(_key_of(chunk.subject))):
                await self._erase_message(label)
            subject = chunk.subject
            await self._erase_message(chunk)

    async def sweep(self, sweep: Sweep, client: Client) -> int:
        """Also erases the chunks that no label names: those of a writer that died, or of a blob written anew."""
        unnamed, swept = await _chunk_subjects(client), 0
        async for label in self._each(f"{_LABELS}>"):
            unnamed.discard(_CHUNKS + label.info.nuid)
            if await sweep.takes(label.info.name, label.time):
                await self._erase_message(label)  # by its number, so not that of a blob which was written anew since
                await self._erase_chunks(label.info.nuid)
                swept += 1
        for subject in unnamed:
            last = await _found(self._jetstream.get_last_msg(BLOB_STREAM, subject))
            named, nuid = await self._label(_key_of(subject)), subject.removeprefix(_CHUNKS)
            if last and last.time < sweep.before and not (named and named.info.nuid == nuid):
                await self._erase_chunks(nuid)
                swept += 1
        return swept

    async def _erase_chunks(self, nuid: str) -> None:
        async for chunk in self._each(_CHUNKS + nuid):
            await self._erase_message(chunk)

    async def _erase_message(self, message: _Message) -> None:
        """NATS overwrites a message that is deleted by its number. A purge would leave the bytes in its files."""
        try:
            await self._jetstream.delete_msg(BLOB_STREAM, message.sequence)
        except APIError:
            if await _found(self._jetstream.get_msg(BLOB_STREAM, message.sequence)):  # or another worker was first
                raise

    async def _label(self, key: str) -> _Message | None:
        label = await _found(self._jetstream.get_last_msg(BLOB_STREAM, _label_subject(key)))
        return label if label and not label.info.deleted else None

    async def _each(self, subject: str) -> AsyncIterator[_Message]:
        sequence = 0
        while message := await self._next(subject, sequence):
            sequence = message.sequence
            yield message

    async def _next(self, subject: str, after: int) -> _Message | None:
        return await _found(self._jetstream.get_msg(BLOB_STREAM, after + 1, subject, next=True))


async def _found(request: Awaitable[api.RawStreamMsg]) -> _Message | None:
    if (message := await message_or_none(request)) is None:
        return None
    return _Message(message.seq or 0, message.subject or "", message.time or datetime.now(UTC), message.data or b"")


async def _chunk_subjects(client: Client) -> set[str]:
    """The client's own `stream_info` gives only the first page of them."""
    subjects: set[str] = set()
    offset = 0
    while True:
        asked = json.dumps({"subjects_filter": f"{_CHUNKS}*.*.*", "offset": offset}).encode()
        reply = await client.request(f"{api.DEFAULT_PREFIX}.STREAM.INFO.{BLOB_STREAM}", asked, _LISTING_WAIT_S)
        if "error" in (answer := json.loads(reply.data)):
            raise Unavailable(f"NATS did not list the blobs: {answer['error'].get('description')}")
        page = answer["state"].get("subjects") or {}
        subjects.update(page)
        offset += len(page)
        if not page or offset >= answer.get("total", 0):
            return subjects


def _label_subject(key: str) -> str:
    return _LABELS + urlsafe_b64encode(key.encode()).decode()


def _key_of(chunk_subject: str) -> str:
    return "/".join(chunk_subject.removeprefix(_CHUNKS).split(".")[:-1])


def _spelt(digest: bytes) -> str:
    return f"SHA-256={urlsafe_b64encode(digest).decode()}"
