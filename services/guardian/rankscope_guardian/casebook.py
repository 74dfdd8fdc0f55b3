"""Keeps the cases, and what was decided, in the database."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from sqlalchemy import delete, insert, or_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_eventlog.log import EventLog
from rankscope_guardian.breaker import Tally
from rankscope_guardian.case import Case
from rankscope_guardian.decision import Decision
from rankscope_guardian.fleet import Machine, Notice
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_guardian.reasons import note_machine, recalled
from rankscope_schemas.events import NodeHeld, NodeReleased, derived_id
from rankscope_schemas.nodes import node_key
from rankscope_store import outbox
from rankscope_store.database import Database
from rankscope_store.holds import record_decision
from rankscope_store.tables.guardian import guardian_cases as cases
from rankscope_store.tables.guardian import guardian_notices as notices
from rankscope_store.tables.guardian import guardian_outbox, holds

_LONGEST_WINDOW_S = 1e9  # what a date can still be reckoned from


class Casebook:
    def __init__(self, log: EventLog, database: Database, scheduler: Scheduler) -> None:
        self._log, self._database, self._scheduler = log, database, scheduler.value
        self._ours = cases.c.scheduler == self._scheduler
        self._enrolled: set[str] = set()

    @asynccontextmanager
    async def sole_actor(self) -> AsyncIterator[None]:
        """No other replica decides or acts meanwhile. It blocks no writer, so it may span a call to the scheduler."""
        async with self._database.reading() as connection:
            await self._database.lock(connection, f"guardian/acting/{self._scheduler}")
            yield

    async def enrol(self, machines: Mapping[str, Machine], now: datetime) -> None:
        """Opens a case for each node that has none."""
        if unsure := machines.keys() - self._enrolled:
            await self.recall(unsure, lambda case: note_machine(case, machines[case.node], now))
            self._enrolled |= unsure

    async def recall(self, nodes: Collection[str], if_free: Callable[[Case], None] = lambda _: None) -> None:
        """Makes the missing cases from the log: a new database must not undo or repeat a node's holds."""
        async with self._database.reading() as connection:
            missing = set(nodes) - await self._nodes(connection)
        if not missing:
            return
        histories = {node: await self._history(node) for node in missing}
        async with self._database.writing("guardian", "cases") as connection:
            for node in missing - await self._nodes(connection):
                for at, decision in histories[node]:
                    await record_decision(connection, decision, at)
                case = recalled(node, histories[node])
                if not case.hold:  # a hold is left to a decision, which tells of its end
                    if_free(case)
                await connection.execute(insert(cases), {"scheduler": self._scheduler, "node": node, **_row(case)})

    async def _nodes(self, connection: AsyncConnection) -> set[str]:
        return set(await connection.scalars(select(cases.c.node).where(self._ours)))

    async def _history(self, node: str) -> list[tuple[datetime, NodeHeld | NodeReleased]]:
        history: list[tuple[datetime, NodeHeld | NodeReleased]] = []
        for record in await self._log.all_of(NodeHeld, node_key(node)):
            history.append((record.event.time, await self._log.unwrap(record.event, NodeHeld)))
        for record in await self._log.all_of(NodeReleased, node_key(node)) if history else ():
            history.append((record.event.time, await self._log.unwrap(record.event, NodeReleased)))
        return sorted((one for one in history if one[1].scheduler == self._scheduler), key=lambda one: one[0])

    async def read(self, nodes: Collection[str] | None = None) -> list[Case]:
        """The cases of these nodes, or else those that are open."""
        query = select(cases.c.node, cases.c.case).where(self._ours)
        if nodes is None or len(nodes) < 1000:  # a statement takes only so many values
            query = query.where(cases.c.is_open if nodes is None else cases.c.node.in_(nodes))
        async with self._database.reading() as connection:
            rows = await connection.execute(query.order_by(cases.c.node))
        return [Case.model_validate(case) for node, case in rows if nodes is None or node in nodes]

    async def change(self, node: str, how: Callable[[Case], Decision]) -> Decision:
        """Commits the case together with all that is to be told of it."""
        this = self._ours & (cases.c.node == node)
        async with self._database.writing("guardian", node_key(node)) as connection:
            stored = await connection.scalar(select(cases.c.case).where(this))
            decision = how(Case.model_validate(stored))
            if (row := _row(decision.case))["case"] != stored:
                await connection.execute(update(cases).where(this).values(row))
            for data in decision.events:
                event = await self._log.wrap("guardian", derived_id(data.hold_id, data.TYPE), data)
                await record_decision(connection, data, event.time)
                await outbox.enqueue(connection, guardian_outbox, event)
            for notice in decision.notices:
                values = {"id": notice.id, "scheduler": self._scheduler, "notice": notice.model_dump(mode="json")}
                await connection.execute(insert(notices), values)
        return decision

    async def tally(self, fleet: int, policy: Policy, now: datetime) -> Tally:
        """Dry-run holds count only in a dry run, which so shows what --enforce would do."""
        start = now - timedelta(seconds=min(policy.window_s, _LONGEST_WINDOW_S))
        query = select(holds.c.node, holds.c.held_at, holds.c.released_at).where(
            holds.c.scheduler == self._scheduler, or_(holds.c.released_at.is_(None), holds.c.released_at > start)
        )
        async with self._database.reading() as connection:
            taking = frozenset(await connection.scalars(select(cases.c.node).where(self._ours, cases.c.is_taking)))
            rows = (await connection.execute(query.where(~holds.c.dry_run) if policy.enforce else query)).all()
        held = {node for node, _, released_at in rows if released_at is None}
        return Tally(fleet, taking | held, taking | {node for node, held_at, _ in rows if held_at > start})

    async def publish(self) -> None:
        async with self._database.reading() as connection:
            subjects = set(await connection.scalars(select(guardian_outbox.c.run_id)))
        for subject in subjects:
            await outbox.flush(self._database, guardian_outbox, subject, self._log.publish)

    async def waiting_notices(self) -> list[Notice]:
        async with self._database.reading() as connection:
            rows = await connection.scalars(select(notices.c.notice).where(notices.c.scheduler == self._scheduler))
        return sorted(map(Notice.model_validate, rows), key=lambda notice: notice.at)

    async def drop_notice(self, notice: Notice) -> None:
        async with self._database.writing("guardian", "notices") as connection:
            await connection.execute(delete(notices).where(notices.c.id == notice.id))


def _row(case: Case) -> dict[str, object]:
    searched = {"is_open": case.is_open, "is_taking": case.is_taking, "account": case.account}
    return {"case": case.model_dump(mode="json"), **searched}
