"""Which replica may post a message now. A claim lapses, so that one that dies holds nothing up."""

import asyncio
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, delete, insert, select, update

from rankscope_advisor.notify.messages import Message
from rankscope_advisor.notify.webhook import LONGEST_ATTEMPT_S
from rankscope_store.database import Database
from rankscope_store.tables.advisor import notifications

_CLAIM = timedelta(seconds=2 * LONGEST_ATTEMPT_S)
_POLL_S = 0.25


async def claim(database: Database, message: Message) -> bool:
    """False if the message needs no posting. Waits for another replica's attempt to end."""
    while True:
        async with database.writing("notify", message.subject) as connection:
            row, now = (await connection.execute(select(notifications).where(_of(message)))).first(), datetime.now(UTC)
            if not row:
                first = {"subject": message.subject, "topic": message.topic, "version": 0}
                await connection.execute(insert(notifications).values(**first, claimed_until=now + _CLAIM))
                return True
            if row.version >= message.version:
                return False
            if not row.claimed_until or row.claimed_until < now:
                is_new = row.gist != message.gist
                change = {"claimed_until": now + _CLAIM} if is_new else {"version": message.version}
                await connection.execute(update(notifications).where(_of(message)).values(change))
                return bool(is_new)
        await asyncio.sleep(_POLL_S)


async def release(database: Database, message: Message, *, delivered: bool, settled: bool) -> None:
    change: dict[str, object] = {"claimed_until": None}
    change |= {"version": message.version} if settled else {}
    change |= {"gist": message.gist} if delivered else {}
    async with database.writing("notify", message.subject) as connection:
        await connection.execute(update(notifications).where(_of(message)).values(change))


async def forget(database: Database, run_id: str) -> None:
    async with database.writing("notify", run_id) as connection:
        await connection.execute(delete(notifications).where(notifications.c.subject == run_id))


def _of(message: Message) -> ColumnElement[bool]:
    return (notifications.c.subject == message.subject) & (notifications.c.topic == message.topic)
