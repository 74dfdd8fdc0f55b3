"""How many runs wait for their report."""

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_store.tables.api import runs


async def count_pending(connection: AsyncConnection) -> int:
    """It reads only the pending runs' entries in an index."""
    return await connection.scalar(select(func.count()).where(runs.c.status == "pending")) or 0
