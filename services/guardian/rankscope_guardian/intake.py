"""Turns events into reasons. It never touches a node, so an outage of the scheduler does not hold it up."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from rankscope_eventlog.log import EventLog
from rankscope_guardian.case import Case
from rankscope_guardian.casebook import Casebook
from rankscope_guardian.decision import Decision
from rankscope_guardian.fleet import Fleet
from rankscope_guardian.reasons import note_observation, note_verdict
from rankscope_guardian.standing import standing_of
from rankscope_report.words import printable
from rankscope_schemas.events import (
    NodeObserved,
    Record,
)
from rankscope_schemas.nodes import node_key

_LOOK_AHEAD_EVERY_S = 5

logger = logging.getLogger(__name__)


async def latest_observation(observations: EventLog, name: str) -> NodeObserved | None:
    record = await observations.last_of(NodeObserved, node_key(name))
    return await observations.unwrap(record.event, NodeObserved) if record else None


class Intake:
    def __init__(
        self, log: EventLog, observations: EventLog, casebook: Casebook, fleet: Fleet, wake: Callable[[str], None]
    ) -> None:
        self._log, self._observations, self._casebook = log, observations, casebook
        self._fleet, self._wake = fleet, wake
        self._strangers: set[str] = set()
        self._looked_ahead: dict[str, float] = {}

    async def take_observation(self, record: Record) -> None:
        if record.event.type != NodeObserved.TYPE:
            return
        observed = await self._observations.unwrap(record.event, NodeObserved)
        if observed.valid_until <= datetime.now(UTC):
            # A day's backlog takes a while, and what is wrong now should not wait for it.
            if time.monotonic() < self._looked_ahead.get(observed.node, 0):
                return
            self._looked_ahead[observed.node] = time.monotonic() + _LOOK_AHEAD_EVERY_S
            observed = await latest_observation(self._observations, observed.node) or observed
        if node := await self._node_of(observed.node):
            [case] = await self._casebook.read([node])
            if observed.faults or case.is_open:  # most nodes are well, and cost no write
                await self._enter(node, lambda case: note_observation(case, observed, datetime.now(UTC)))

    async def take_run_event(self, record: Record) -> None:
        """Goes by all that the log now says of the run, and again if another replica may have known more."""
        run_id, entered = record.event.subject, None
        while (standing := await standing_of(self._log, run_id)) != entered:
            blamed, otherwise = entered = standing
            faults = {node: fault for host, fault in blamed.items() if (node := await self._node_of(host))}
            cases = await self._casebook.read()
            before = {case.node for case in cases for reason in case.reasons if reason.fault.run_id == run_id}
            for node in before | faults.keys():
                await self._enter(
                    node, partial(note_verdict, run_id=run_id, fault=faults.get(node), otherwise=otherwise)
                )

    async def _node_of(self, host: str) -> str | None:
        if node := self._fleet.find(host):
            await self._casebook.enrol({node: self._fleet.machines[node]}, datetime.now(UTC))
        elif host not in self._strangers:
            self._strangers.add(host)
            logger.warning("guardian: %s is not the name of exactly one node, so it is left alone", printable(host))
        return node

    async def _enter(self, node: str, note: Callable[[Case], None]) -> None:
        def noted(case: Case) -> Decision:
            note(case)
            return Decision(case)

        await self._casebook.change(node, noted)
        self._wake(node)
