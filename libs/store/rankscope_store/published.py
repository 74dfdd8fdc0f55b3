"""For a replay onto tables from a backup, whose outboxes may hold what the log has had since."""

from sqlalchemy import Table, delete
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_schemas.events import Event


async def drop_from_outbox(connection: AsyncConnection, outbox: Table, event: Event) -> None:
    await connection.execute(delete(outbox).where(outbox.c.run_id == event.subject, outbox.c.event_id == event.id))
