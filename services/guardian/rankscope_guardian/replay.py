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

    async def reopen_cases(self) -> None:
        """Call last. Tells each held node's case of the verdicts since, which the guardian's queue will not repeat."""
        query = select(holds.c.scheduler, holds.c.node, holds.c.held_at).where(holds.c.released_at.is_(None))
        async with self._database.reading() as connection:
            open_holds = (await connection.execute(query)).all()
        for scheduler, node, held_at in open_holds:
            casebook = Casebook(self._log, self._database, Scheduler(scheduler))
            await casebook.recall([node])
            [case] = await casebook.read([node])
            runs = {reason.fault.run_id for reason in case.reasons if reason.fault.run_id}
            runs |= {run_id for at, run_id, hosts in self._blaming if at >= held_at and _own(hosts, node)}
            for run_id in sorted(runs):
                try:
                    blamed, otherwise = await standing_of(self._log, run_id)
                except (Unprocessable, ValidationError):
                    continue  # the other projections have said so, and the hold stays as it is
                await casebook.change(node, partial(_noted, run_id, blamed, otherwise))


def _own(hosts: Iterable[str], node: str) -> list[str]:
    return [host for host in sorted(hosts) if may_be_one_node(host, node)]


def _noted(run_id: str, blamed: Mapping[str, Fault], otherwise: str, case: Case) -> Decision:
    note_verdict(case, run_id, next((blamed[host] for host in _own(blamed, case.node)), None), otherwise)
    return Decision(case)
