"""The guardian's holds: a projection of `node.held` and `node.released`."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Select, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_schemas.events import NodeHeld, NodeReleased
from rankscope_schemas.nodes import Fault, Scheduler
from rankscope_schemas.report import Model, Verdict
from rankscope_store.tables.api import runs
from rankscope_store.tables.guardian import guardian_cases, holds

_MOST_LINES = 3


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


async def record_decision(connection: AsyncConnection, decision: NodeHeld | NodeReleased, at: datetime) -> None:
    """The only way that the table is written. `at` is the event's time. Repeats and order do not matter."""
    this = holds.c.id == decision.hold_id
    row = decision.model_dump(mode="json", include={"node", "scheduler", "dry_run", "summary", "reasons"})
    if not await connection.scalar(select(holds.c.id).where(this)):
        await connection.execute(insert(holds).values(id=decision.hold_id, held_at=at, **row))
    if isinstance(decision, NodeHeld):
        await connection.execute(update(holds).where(this).values(held_at=at, summary=decision.summary))
    else:
        ending = {"released_at": at, "release_summary": decision.summary, "reasons": row["reasons"]}
        await connection.execute(update(holds).where(this).values(ending))


async def has_decision(connection: AsyncConnection, decision: NodeHeld | NodeReleased) -> bool:
    row = (await connection.execute(select(holds.c.released_at).where(holds.c.id == decision.hold_id))).first()
    return bool(row and (isinstance(decision, NodeHeld) or row.released_at))


async def present_holds(connection: AsyncConnection, nodes: Collection[str] | None = None) -> dict[str, Hold]:
    query = select(holds).where(holds.c.released_at.is_(None))
    found = await _read(connection, query if nodes is None else query.where(holds.c.node.in_(nodes)))
    return {hold.node: hold for hold in found}


async def accounts(connection: AsyncConnection) -> dict[str, str]:
    """The guardian's last word on each node that it holds or is kept from holding."""
    query = select(*guardian_cases.c["node", "account"]).where(guardian_cases.c.account.is_not(None))
    return {row.node: row.account for row in await connection.execute(query)}


async def holds_of(connection: AsyncConnection, node: str, limit: int) -> list[Hold]:
    """Newest first."""
    query = select(holds).where(holds.c.node == node).order_by(holds.c.held_at.desc()).limit(limit)
    return await _read(connection, query)


async def _read(connection: AsyncConnection, query: Select[Any]) -> list[Hold]:
    """A hold does not store the lines that a verdict quotes, or they would outlast the run. They come from the run."""
    found = [Hold.model_validate(dict(row)) for row in (await connection.execute(query)).mappings()]
    if not (run_ids := {fault.run_id for hold in found for fault in hold.reasons if fault.run_id}):
        return found
    rows = await connection.execute(select(runs.c.id, runs.c.verdict).where(runs.c.id.in_(run_ids)))
    verdicts = {run_id: Verdict.model_validate(verdict) for run_id, verdict in rows if verdict}

    def quoting(fault: Fault) -> Fault:
        verdict = verdicts.get(fault.run_id)
        if not verdict or verdict.cause != fault.cause:  # a later revision may be about something else
            return fault
        return fault.model_copy(update={"evidence": verdict.evidence[:_MOST_LINES]})

    return [hold.model_copy(update={"reasons": list(map(quoting, hold.reasons))}) for hold in found]
