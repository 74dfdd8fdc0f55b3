"""The events that were set aside."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import func, insert, literal, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_schemas.runs import DeadLetter
from rankscope_store.columns import Instant
from rankscope_store.ledger import forget
from rankscope_store.tables.api import dead_letters


async def replace_letters(connection: AsyncConnection, run_id: str, letters: Sequence[DeadLetter]) -> None:
    await forget(connection, run_id, dead_letters)
    if letters:
        await connection.execute(insert(dead_letters), [dict(letter) for letter in letters])


async def count_standing(connection: AsyncConnection) -> int:
    """One that is being retried still counts, for its queue may have no worker."""
    return await connection.scalar(select(func.count()).select_from(dead_letters)) or 0


async def find_letter(connection: AsyncConnection, letter_id: str) -> DeadLetter | None:
    row = (await connection.execute(select(dead_letters).filter_by(id=letter_id))).mappings().first()
    return DeadLetter.model_validate(dict(row)) if row else None


async def list_letters(
    connection: AsyncConnection, run_id: str | None, limit: int, before: tuple[datetime, str] | None = None
) -> list[DeadLetter]:
    """Newest first. `before` is the time and id of the last letter of the page before."""
    query, time, letter_id = select(dead_letters), dead_letters.c.set_aside_at, dead_letters.c.id
    if run_id is not None:
        query = query.filter_by(run_id=run_id)
    if before:
        query = query.where(tuple_(time, letter_id) < tuple_(literal(before[0], Instant), literal(before[1])))
    rows = await connection.execute(query.order_by(time.desc(), letter_id.desc()).limit(limit))
    return [DeadLetter.model_validate(dict(row)) for row in rows.mappings()]
