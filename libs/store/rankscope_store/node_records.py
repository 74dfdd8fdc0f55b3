"""The runs that each node took part in and was blamed for. No read grows with the number of runs."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_catalog.aliases import stem_of
from rankscope_catalog.involvement import RunOnNodes
from rankscope_catalog.recurrence import RECENT, RecentFailures, recent_failures
from rankscope_schemas.node_history import Blame, NodeRun
from rankscope_store.blames import read_blames, replace_blames
from rankscope_store.database import Database
from rankscope_store.ledger import forget
from rankscope_store.tables.api import node_blames, node_runs, node_tallies

_NAMES_PER_QUERY = 1000


class Tally(NamedTuple):
    runs: int
    blamed: int
    last_run_at: datetime
    recent_failures: int | None


async def replace_run(database: Database, connection: AsyncConnection, run_id: str, run: RunOnNodes | None) -> None:
    """Call under the run's lock, and take no other lock afterwards. With None the run leaves the nodes' records."""
    blames = sorted(run.blames, key=lambda blame: blame.node) if run else []
    blamed = {blame.node for blame in blames}
    new = {(node, run.at, node in blamed) for node in run.nodes} if run else set()
    kept = select(node_runs.c.node, node_runs.c.at, node_runs.c.blamed).where(node_runs.c.run_id == run_id)
    old = set(map(tuple, await connection.execute(kept)))
    old_blames = await read_blames(connection, select(node_blames.c.blame).where(node_blames.c.run_id == run_id))
    if new == old and blames == sorted(old_blames, key=lambda blame: blame.node):
        return
    # One lock for all tallies: runs that share some of their nodes could deadlock over the rows' own.
    await database.lock(connection, "api/node_tallies")
    await replace_blames(connection, node_blames, run_id, blames)
    its_nodes = select(node_tallies.c.node).join(node_runs, node_runs.c.node == node_tallies.c.node)
    its_nodes = its_nodes.where(node_runs.c.run_id == run_id)
    changed = set(blamed)
    if old:
        changed.update(await connection.scalars(its_nodes.where(node_tallies.c.blamed > 0)))
        await _take_out(connection, run_id)
    if new:
        rows = [{"run_id": run_id, "node": node, "at": at, "blamed": blamed} for node, at, blamed in sorted(new)]
        await connection.execute(insert(node_runs), rows)
        await _count_in(connection, new)
        changed.update(
            await connection.scalars(its_nodes.where(node_tallies.c.last_run_at > node_tallies.c.recent_until))
        )
    await sum_up_failures(connection, sorted(changed))


async def sum_up_failures(connection: AsyncConnection, nodes: Sequence[str]) -> None:
    """Call under the lock on the tallies."""
    for start in range(0, len(nodes), _NAMES_PER_QUERY):
        some = nodes[start : start + _NAMES_PER_QUERY]
        blames = await recent_blames(connection, some)
        rows = [{"name": node, **_summed_up(blames[node])} for node in some]
        await connection.execute(update(node_tallies).where(node_tallies.c.node == bindparam("name")), rows)


def _summed_up(blames: Sequence[Blame]) -> dict[str, object]:
    if not blames:
        return dict.fromkeys(("recent_failures", "recent_devices", "recent_until"))
    until = min(blame.at for blame in blames) + RECENT
    recent = recent_failures(blames, until).model_dump()
    return {"recent_failures": recent["count"], "recent_devices": recent["devices"], "recent_until": until}


async def _take_out(connection: AsyncConnection, run_id: str) -> None:
    of_run = select(node_runs.c.node).where(node_runs.c.run_id == run_id)
    took_part, was_blamed = node_tallies.c.node.in_(of_run), node_tallies.c.node.in_(of_run.where(node_runs.c.blamed))
    others = select(node_runs.c.at).where(node_runs.c.node == node_tallies.c.node, node_runs.c.run_id != run_id)
    latest = others.order_by(node_runs.c.at.desc()).limit(1).scalar_subquery()
    await connection.execute(delete(node_tallies).where(took_part, node_tallies.c.runs == 1))
    await connection.execute(update(node_tallies).where(was_blamed).values(blamed=node_tallies.c.blamed - 1))
    await connection.execute(
        update(node_tallies).where(took_part).values(runs=node_tallies.c.runs - 1, last_run_at=latest)
    )
    await forget(connection, run_id, node_runs)


async def _count_in(connection: AsyncConnection, rows: Collection[tuple[str, datetime, bool]]) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    added = sqlite.insert(node_tallies) if is_sqlite else postgresql.insert(node_tallies)
    sums = {name: node_tallies.c[name] + added.excluded[name] for name in ("runs", "blamed")}
    latest = (func.max if is_sqlite else func.greatest)(node_tallies.c.last_run_at, added.excluded.last_run_at)
    await connection.execute(
        added.on_conflict_do_update(index_elements=["node"], set_=sums | {"last_run_at": latest}),
        [
            {"node": node, "stem": stem_of(node), "runs": 1, "blamed": int(blamed), "last_run_at": at}
            for node, at, blamed in rows
        ],
    )


async def tallies(connection: AsyncConnection, stem: str | None = None) -> dict[str, Tally]:
    """Of every name, or of those with the stem."""
    query = select(node_tallies.c.node, *node_tallies.c[Tally._fields])
    rows = await connection.execute(query if stem is None else query.where(node_tallies.c.stem == stem))
    return {node: Tally(*counts) for node, *counts in rows.all()}


async def failures_of(connection: AsyncConnection, names: Collection[str]) -> dict[str, RecentFailures]:
    """Of those names that have any."""
    query = select(*node_tallies.c["node", "recent_failures", "recent_devices"]).where(node_tallies.c.node.in_(names))
    rows = await connection.execute(query)
    return {node: RecentFailures(count=count, devices=devices) for node, count, devices in rows.all() if count}


async def recent_blames(connection: AsyncConnection, names: Collection[str]) -> dict[str, list[Blame]]:
    """For each name, those that were still recent at the latest run under that name."""
    same_name = (node_blames.c.stem == node_tallies.c.stem) & (node_blames.c.node == node_tallies.c.node)
    query = select(node_blames.c.blame).join_from(node_tallies, node_blames, same_name)
    query = query.where(node_tallies.c.node.in_(names), node_blames.c.lapses_at >= node_tallies.c.last_run_at)
    blames: dict[str, list[Blame]] = {name: [] for name in names}
    for blame in await read_blames(connection, query):
        blames[blame.node].append(blame)
    return blames


async def latest_runs(connection: AsyncConnection, aliases: Collection[str], limit: int) -> list[NodeRun]:
    """Of one node, newest first."""
    query = select(node_runs.c.at, node_runs.c.run_id).order_by(node_runs.c.at.desc(), node_runs.c.run_id.desc())
    # A query for each name, so that the index gives the order.
    found = [await connection.execute(query.where(node_runs.c.node == name).limit(limit)) for name in aliases]
    newest = sorted((tuple(row) for rows in found for row in rows), reverse=True)[:limit]
    return [NodeRun(run_id=run_id, at=at) for at, run_id in newest]
