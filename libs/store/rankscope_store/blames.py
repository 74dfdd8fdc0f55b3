"""The nodes that runs blame. The API and the advisor each keep a table of them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Select, Table, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_catalog.aliases import stem_of
from rankscope_catalog.recurrence import RECENT
from rankscope_schemas.node_history import Blame
from rankscope_store.ledger import forget


async def replace_blames(connection: AsyncConnection, table: Table, run_id: str, blames: Iterable[Blame]) -> None:
    """Call under the run's lock."""
    await forget(connection, run_id, table)
    rows = [
        {"run_id": run_id, "node": blame.node, "stem": stem_of(blame.node), "lapses_at": blame.at + RECENT}
        | {"blame": blame.model_dump(mode="json")}
        for blame in blames
    ]
    if rows:
        await connection.execute(insert(table), rows)


async def blames_before(connection: AsyncConnection, table: Table, stem: str, at: datetime) -> list[Blame]:
    """Those that were recent at that time, of every node with the stem."""
    query = select(table.c.blame).where(table.c.stem == stem, table.c.lapses_at.between(at, at + RECENT))
    return await read_blames(connection, query)


async def latest_blames(connection: AsyncConnection, table: Table, aliases: Collection[str], limit: int) -> list[Blame]:
    """Of one node, newest first."""
    query = select(table.c.blame).where(table.c.stem == stem_of(min(aliases)), table.c.node.in_(aliases))
    return await read_blames(connection, query.order_by(table.c.lapses_at.desc(), table.c.run_id.desc()).limit(limit))


async def read_blames(connection: AsyncConnection, query: Select[Any]) -> list[Blame]:
    return [Blame.model_validate(blame) for blame in await connection.scalars(query)]
