"""Rebuilds the guardian's tables from recorded events. It decides nothing, and knows no scheduler."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial

from pydantic import ValidationError
from sqlalchemy import delete, select

from rankscope_catalog.aliases import may_be_one_node
from rankscope_eventlog.consumer import Consumer
from rankscope_eventlog.errors import Unprocessable
from rankscope_eventlog.log import EventLog
from rankscope_guardian.case import Case
from rankscope_guardian.casebook import Casebook
from rankscope_guardian.decision import Decision
from rankscope_guardian.policy import Scheduler
from rankscope_guardian.reasons import note_verdict
from rankscope_guardian.standing import standing_of
from rankscope_guardian.verdicts import may_blame_hardware
from rankscope_schemas.events import DiagnosisCompleted, NodeHeld, NodeReleased, Record
from rankscope_schemas.nodes import Fault
from rankscope_schemas.report import Verdict
from rankscope_store.database import Database
from rankscope_store.holds import has_decision, record_decision
from rankscope_store.published import drop_from_outbox
from rankscope_store.tables.guardian import guardian_cases, guardian_outbox, holds


class GuardianReplay:
    def __init__(self, log: EventLog, database: Database) -> None:
        self._log, self._database = log, database
        self._blaming: list[tuple[datetime, str, set[str]]] = []  # when which run blamed which hosts

    def projection(self) -> Consumer:
        return Consumer("guardian", {NodeHeld.TYPE, NodeReleased.TYPE, DiagnosisCompleted.TYPE}, self._project)

    async def _project(self, record: Record) -> None:
        event = record.event
        if event.type == DiagnosisCompleted.TYPE:
            with suppress(ValidationError):  # the other projections say what is wrong with it
                if may_blame_hardware(verdict := Verdict.model_validate(event.data.get("verdict"))):
                    self._blaming.append((event.news_time, event.subject, {one.host or "" for one in verdict.culprits}))
            return
        decision: NodeHeld | NodeReleased
        if event.type == NodeHeld.TYPE:
            decision = await self._log.unwrap(event, NodeHeld)
        else:
            decision = await self._log.unwrap(event, NodeReleased)
        async with self._database.writing("guardian", event.subject) as connection:
            if not await has_decision(connection, decision):
                # A case from before the decision would undo or repeat it. A missing one is made from the log.
                its_case = {"scheduler": decision.scheduler, "node": decision.node}
                await connection.execute(delete(guardian_cases).filter_by(**its_case))
            await record_decision(connection, decision, event.time)
            await drop_from_outbox(connection, guardian_outbox, event)

    async def update_cases(self) -> None:
        """Call last. The guardian's queue will not repeat the verdicts and corrections that its cases have missed."""
        for scheduler in Scheduler:
            query = select(holds.c.node, holds.c.held_at).filter_by(scheduler=scheduler.value, released_at=None)
            async with self._database.reading() as connection:
                held_at = {row.node: row.held_at for row in await connection.execute(query)}
            casebook = Casebook(self._log, self._database, scheduler)
            await casebook.recall(held_at)
            for case in await casebook.read():
                for run_id in self._runs_about(case, held_at.get(case.node)):
                    with suppress(Unprocessable, ValidationError):  # the other projections have said so
                        standing = await standing_of(self._log, run_id)
                        await casebook.change(case.node, partial(_noted, run_id, *standing))

    def _runs_about(self, case: Case, held_at: datetime | None) -> list[str]:
        """Those that it rests on, and those that may have extended its hold, which no event tells."""
        runs = {reason.fault.run_id for reason in case.reasons if reason.fault.run_id}
        later = (run_id for at, run_id, hosts in self._blaming if held_at and at >= held_at and _own(hosts, case.node))
        return sorted(runs.union(later))


def _own(hosts: Iterable[str], node: str) -> list[str]:
    return [host for host in sorted(hosts) if may_be_one_node(host, node)]


def _noted(run_id: str, blamed: Mapping[str, Fault], otherwise: str, case: Case) -> Decision:
    note_verdict(case, run_id, next((blamed[host] for host in _own(blamed, case.node)), None), otherwise)
    return Decision(case)
