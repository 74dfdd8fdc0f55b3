"""Blobs in JetStream's object store, for the cluster backend."""

import asyncio
import hashlib
import io
from base64 import urlsafe_b64encode
from contextlib import suppress
from typing import IO, cast

from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError
from nats.js.object_store import OBJ_CHUNKS_PRE_TEMPLATE, OBJ_STREAM_TEMPLATE, ObjectStore

from rankscope_eventlog.errors import MissingBlob, Unavailable

BUCKET = "rankscope"
BLOB_STREAM = OBJ_STREAM_TEMPLATE.format(bucket=BUCKET)
_CHUNK_BYTES = 512 * 1024  # each chunk costs a round trip


class BlobBucket:
    _objects: ObjectStore

    def __init__(self, jetstream: JetStreamContext) -> None:
        self._jetstream = jetstream

    async def prepare(self, replicas: int = 1) -> None:
        try:
            self._objects = await self._jetstream.object_store(BUCKET)
        except NotFoundError:
            self._objects = await self._jetstream.create_object_store(BUCKET, replicas=replicas)

    async def put(self, key: str, content: IO[bytes]) -> None:
        meta = api.ObjectMeta(name=key, options=api.ObjectMetaOptions(max_chunk_size=_CHUNK_BYTES))
        try:
            await self._objects.get_info(key)
        except NotFoundError:
            await self._objects.put(key, cast(io.BufferedIOBase, content), meta)

    async def download(self, key: str, file: IO[bytes]) -> None:
        try:
            await self._download(await self._objects.get_info(key), file)
        except NotFoundError:
            raise MissingBlob(key) from None

    async def _download(self, blob: api.ObjectInfo, file: IO[bytes]) -> None:
        """The client's own `get` stalls a quarter of a second at flow control, and for ever at an erased chunk."""
        subject = OBJ_CHUNKS_PRE_TEMPLATE.format(bucket=BUCKET, obj=blob.nuid)
        digest, sequence = hashlib.sha256(), 0
        for _ in range(blob.chunks or 0):
            chunk = await self._jetstream.get_msg(BLOB_STREAM, sequence + 1, subject, next=True)
            sequence = chunk.seq or 0
            digest.update(chunk.data or b"")
            await asyncio.to_thread(file.write, chunk.data or b"")
        if not (blob.digest or "").endswith(urlsafe_b64encode(digest.digest()).decode()):
            raise Unavailable(f"NATS gave other bytes than it took for {blob.name}")

    async def erase(self, key: str) -> None:
        with suppress(NotFoundError):
            await self._objects.delete(key)
