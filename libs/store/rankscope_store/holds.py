"""The guardian's holds, as the API reads them."""

from collections.abc import Collection
from datetime import datetime

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_schemas.nodes import Fault, Scheduler
from rankscope_schemas.report import Model
from rankscope_store.tables.guardian import holds


class Hold(Model):
    id: str
    node: str
    scheduler: Scheduler
    dry_run: bool = Field(description="The guardian only reported it.")
    held_at: datetime
    summary: str
    reasons: list[Fault]
    released_at: datetime | None = None
    release_summary: str | None = None


async def present_holds(connection: AsyncConnection, nodes: Collection[str] | None = None) -> dict[str, Hold]:
    query = select(holds).where(holds.c.released_at.is_(None))
    rows = await connection.execute(query if nodes is None else query.where(holds.c.node.in_(nodes)))
    return {row["node"]: Hold.model_validate(dict(row)) for row in rows.mappings()}


async def holds_of(connection: AsyncConnection, node: str, limit: int) -> list[Hold]:
    """Newest first."""
    query = select(holds).where(holds.c.node == node).order_by(holds.c.held_at.desc()).limit(limit)
    return [Hold.model_validate(dict(row)) for row in (await connection.execute(query)).mappings()]
