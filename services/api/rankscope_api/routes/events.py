"""A run's events, and the stream of all events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from rankscope_api.problems import Problem
from rankscope_api.routes import NamedRun, Service
from rankscope_api.service import ApiService
from rankscope_schemas.events import EVENT_TYPES, Event

router = APIRouter(prefix="/api", tags=["events"])

_POLL_S = 0.1
_POLLS_PER_COMMENT = 150  # proxies close a connection that stays silent
_MESSAGE = {
    "type": "object",
    "required": ["id", "event", "data"],
    "properties": {
        "id": {"type": "string", "description": "Its place in the log, for `Last-Event-ID`."},
        "event": {"type": "string", "description": "Its type."},
        "data": {"type": "string", "contentMediaType": "application/json", "description": "The event."},
    },
}


class EventList(BaseModel):
    items: list[Event]


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/runs/{id}/events")
async def get_run_events(run: NamedRun, service: Service) -> EventList:
    """The run's events, in the order of the log."""
    return EventList(items=await service.events(run))


@router.get(
    "/events", response_class=Response, responses={200: {"content": {EventStream.media_type: {"itemSchema": _MESSAGE}}}}
)
async def follow_events(
    service: Service,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
    types: Annotated[list[str] | None, Query(alias="type", description="Only these; may be repeated.")] = None,
) -> EventStream:
    """Server-sent events, named by type: those after `Last-Event-ID`, or else those from now on."""
    if unknown := [name for name in types or [] if name not in EVENT_TYPES]:
        raise Problem(422, f"type: {unknown[0]!r} is not one of {', '.join(EVENT_TYPES)}")
    # Found before the headers go out, so that a client misses nothing that it does after seeing them.
    newest = await service.log.backend.last_sequence()
    after = newest if last_event_id is None else min(last_event_id, newest)
    return EventStream(_stream(service, after, types), headers={"X-Accel-Buffering": "no"})


async def _stream(service: ApiService, after: int, types: list[str] | None = None) -> AsyncIterator[str]:
    """Polls at the client's own pace, so that nothing piles up for a slow one and an outage needs no repair."""
    idle_polls = 0
    while not service.stopping.is_set():
        with suppress(ConnectionError):
            if record := await service.log.next_after(after):
                after = record.sequence
                if not types or record.event.type in types:
                    yield f"id: {after}\nevent: {record.event.type}\ndata: {record.event.model_dump_json()}\n\n"
                continue
        if idle_polls % _POLLS_PER_COMMENT == 0:
            yield ": waiting\n\n"
        idle_polls += 1
        await asyncio.sleep(_POLL_S)
