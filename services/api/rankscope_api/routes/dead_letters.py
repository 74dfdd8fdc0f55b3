"""Events that were set aside."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from rankscope_api.problems import Problem
from rankscope_api.routes import Service
from rankscope_schemas.events import EVENT_ID_PATTERN, RUN_ID_PATTERN
from rankscope_schemas.runs import DeadLetter
from rankscope_store.dead_letters import find_letter, list_letters

router = APIRouter(prefix="/api/dead-letters", tags=["dead letters"])

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class DeadLetterPage(BaseModel):
    items: list[DeadLetter]
    next: str | None = Field(description="The `cursor` for the next page, or null on the last.")


@router.get("")
async def get_dead_letters(
    service: Service,
    run: Annotated[str | None, Query(pattern=f"^{RUN_ID_PATTERN}$", description="Only those of this run.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[str | None, Query(pattern=f"^[0-9]{{1,17}}-{EVENT_ID_PATTERN}$")] = None,
) -> DeadLetterPage:
    """The events that a service set aside, newest first. One stays until its retry ends, or its run is deleted."""
    before = None
    if cursor:
        microseconds, _, letter_id = cursor.partition("-")
        before = (_EPOCH + int(microseconds) * _MICROSECOND, letter_id)
    async with service.database.reading() as connection:
        letters = await list_letters(connection, run, limit + 1, before)
    if len(letters) <= limit:
        return DeadLetterPage(items=letters, next=None)
    last = letters[-2]
    return DeadLetterPage(items=letters[:-1], next=f"{(last.set_aside_at - _EPOCH) // _MICROSECOND}-{last.id}")


@router.post("/{id:text}/retry", status_code=202)
async def retry_dead_letter(id: str, service: Service) -> DeadLetter:
    """Has the same queue handle the event again. Success clears the letter, and failure replaces it with a new one."""
    async with service.database.reading() as connection:
        letter = await find_letter(connection, id) if re.fullmatch(EVENT_ID_PATTERN, id) else None
    if not letter:
        raise Problem(404, f"there is no dead letter {id}; if it was retried, it is cleared or has a successor")
    await service.retry(letter)
    return letter.model_copy(update={"retrying": True})
