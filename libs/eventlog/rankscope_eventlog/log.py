"""The event log as the services see it: typed events over either backend."""

import asyncio
import hashlib
import io
import logging
from contextlib import AbstractAsyncContextManager
from typing import IO

from pydantic import ValidationError
from pydantic_core import to_json

from rankscope_eventlog import measures
from rankscope_eventlog.backend import Backend, Stored
from rankscope_eventlog.errors import Unprocessable
from rankscope_eventlog.parts import Data, join, split
from rankscope_eventlog.sweeping import is_of_a_run
from rankscope_eventlog.threads import off_loop
from rankscope_schemas.events import EVENT_TYPES, Blob, Event, EventData, Record, RunDeleted, Service, derived_id

_MAX_EVENT_BYTES = 1_000_000  # NATS takes 1 MiB by default, headers included

logger = logging.getLogger(__name__)


def parse(stored: Stored) -> Record | None:
    """Anyone with access to NATS can publish on our subjects, so a message need not be an event."""
    try:
        return Record(sequence=stored.sequence, event=Event.model_validate_json(stored.body))
    except ValidationError:
        logger.warning("message %d in the log is not an event, and is passed over", stored.sequence)
        return None


class EventLog:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    async def wrap(self, service: Service, event_id: str, data: EventData) -> Event:
        """Puts `data` in an envelope, and its large parts in blobs."""
        inline, large = await off_loop(split, data)
        for part, content in large.items():
            inline["blobs"][part] = (await self.put_blob(data.subject, io.BytesIO(content))).model_dump()
        event = Event(id=event_id, source=f"/rankscope/{service}", type=data.TYPE, subject=data.subject, data=inline)
        if (size := len(event.model_dump_json().encode())) > _MAX_EVENT_BYTES:
            raise Unprocessable(f"{data.TYPE} would take {size:,} bytes, and the limit is {_MAX_EVENT_BYTES:,}")
        return event

    async def unwrap(self, event: Event, model: type[Data]) -> Data:
        """The event's data, with the parts from its blobs back in place."""
        large, references = {}, event.data.get("blobs", {})
        if not isinstance(references, dict):
            raise Unprocessable(f"{event.type} is not valid: blobs: it is no object")
        try:
            for part, reference in references.items():
                async with self.open_blob(Blob.model_validate(reference)) as file:
                    large[part] = await off_loop(file.read)
            data = await off_loop(join, model, event.data, large)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise Unprocessable(f"{event.type} is not valid: {where}: {first['msg']}") from error
        if data.subject != event.subject:
            raise Unprocessable(f"{event.type} is not valid: its data is about another subject")
        return data

    async def publish(self, event: Event) -> Record:
        """Returns once the log has the event. For an id that the log has just seen, returns the earlier event."""
        stored = await self.backend.append(event.id, event.type, event.subject, event.model_dump_json().encode())
        measures.published(event)
        return (stored and parse(stored)) or Record(sequence=0, event=event)

    async def emit(self, service: Service, event_id: str, data: EventData) -> Record:
        return await self.publish(await self.wrap(service, event_id, data))

    async def emit_by_content(self, service: Service, cause: str, data: EventData) -> str:
        """Derives the id from `cause` and from the data, in which a blob's name is its hash. Returns the id."""
        event = await self.wrap(service, "draft", data)
        event_id = derived_id(cause, data.TYPE, hashlib.sha256(to_json(event.data)).hexdigest())
        await self.publish(event.model_copy(update={"id": event_id}))
        return event_id

    async def get(self, sequence: int) -> Record | None:
        stored = await self.backend.get(sequence)
        return parse(stored) if stored else None

    async def next_after(self, sequence: int) -> Record | None:
        while stored := await self.backend.next_after(sequence):
            if record := parse(stored):
                return record
            sequence = stored.sequence
        return None

    async def last_of(self, model: type[EventData], run_id: str) -> Record | None:
        stored = await self.backend.last_of(model.TYPE, run_id)
        return parse(stored) if stored else None

    async def all_of(self, model: type[EventData], run_id: str) -> list[Record]:
        records, after = [], 0
        while stored := await self.backend.next_of(model.TYPE, run_id, after):
            records.append(parse(stored))
            after = stored.sequence
        return [record for record in records if record]

    async def put_blob(self, run_id: str, content: IO[bytes]) -> Blob:
        blob = await asyncio.to_thread(describe_blob, run_id, content)
        await self.backend.put_blob(blob.key, content)
        return blob

    def open_blob(self, blob: Blob) -> AbstractAsyncContextManager[IO[bytes]]:
        return self.backend.open_blob(blob.key)

    async def names(self, blob_key: str) -> bool:
        """Whether an event names the blob. Its text is searched, so one that this version cannot parse counts too."""
        run_id = blob_key.partition("/")[0]
        for event_type in EVENT_TYPES:
            after = 0
            while stored := await self.backend.next_of(event_type, run_id, after):
                if blob_key.encode() in stored.body:
                    return True
                after = stored.sequence
        return False

    async def purge(self, run_id: str) -> None:
        """Erases a run's blobs and all its events but the tombstone."""
        for event_type in (name for name in EVENT_TYPES if name != RunDeleted.TYPE):
            # Oldest first: once a subject's last message is erased, NATS 2.9 finds no last one among the rest.
            after = 0
            while stored := await self.backend.next_of(event_type, run_id, after):
                after, record = stored.sequence, parse(stored)
                for blob in record.event.blobs() if record else []:  # only its name finds one that NATS's client wrote
                    if blob.key.startswith(f"{run_id}/") and is_of_a_run(blob.key):
                        await self.backend.erase_blob(blob.key)
                await self.backend.erase(stored.sequence)
        if is_of_a_run(run_id):  # anyone with access to NATS can publish a tombstone
            await self.backend.erase_run(run_id)


def describe_blob(run_id: str, content: IO[bytes]) -> Blob:
    """Reads all of `content`, and leaves it at its start."""
    content.seek(0)
    digest = hashlib.sha256()
    while block := content.read(1 << 20):
        digest.update(block)
    blob = Blob(key=f"{run_id}/{digest.hexdigest()}", size=content.tell())
    content.seek(0)
    return blob
