"""The guardian service: follows the nodes and the two logs, and holds and releases nodes."""

import asyncio
import logging
from contextlib import aclosing
from datetime import UTC, datetime

from rankscope_eventlog.consumer import Consumer, consume, patiently
from rankscope_eventlog.log import EventLog
from rankscope_guardian.actor import Actor
from rankscope_guardian.casebook import Casebook
from rankscope_guardian.fleet import Adapter, Fleet
from rankscope_guardian.intake import Intake
from rankscope_guardian.kubernetes import KubernetesAdapter
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_guardian.slurm import SlurmAdapter
from rankscope_report.words import counted, listing
from rankscope_schemas.events import DiagnosisCompleted, NodeObserved, VerdictCorrected
from rankscope_store.database import Database

logger = logging.getLogger(__name__)


class Guardian:
    def __init__(
        self, log: EventLog, observations: EventLog, database: Database, scheduler: Scheduler, policy: Policy
    ) -> None:
        """Raises `ClusterUnusable`."""
        self._log, self._observations, self._scheduler, self._policy = log, observations, scheduler, policy
        self._adapter: Adapter = SlurmAdapter(policy.tick_s) if scheduler is Scheduler.SLURM else KubernetesAdapter()
        self._fleet, self._casebook = Fleet(), Casebook(log, database, scheduler)
        self._actor = Actor(self._adapter, self._casebook, observations, self._fleet, scheduler, policy)
        self._knows_fleet = asyncio.Event()

    async def run(self, stopping: asyncio.Event, grace_s: float) -> None:
        """Raises `ClusterUnusable`. A stop may come at any point, as a crash may."""
        tasks = [asyncio.create_task(work) for work in (self._follow(), self._act(), self._take_in(stopping, grace_s))]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._adapter.close()

    async def _follow(self) -> None:
        await patiently(lambda: self._adapter.check_rights(self._policy.enforce))
        async with aclosing(self._adapter.follow()) as news:
            async for changes, is_whole in news:
                for node in self._fleet.update(changes, is_whole):
                    self._actor.wake(node)
                if not self._knows_fleet.is_set():
                    await patiently(self._take_stock)
                    self._knows_fleet.set()

    async def _take_stock(self) -> None:
        """Every earlier hold must be known before the breaker allows a first one."""
        await self._casebook.enrol(dict(self._fleet.machines), datetime.now(UTC))
        held = [case.node for case in await self._casebook.read() if case.hold and not case.hold.dry_run]
        mode = "enforcing" if self._policy.enforce else "only reporting, as --enforce is off"
        logger.info(
            "guardian: watching %s on %s, %s", counted(len(self._fleet.machines), "node"), self._scheduler, mode
        )
        if held and not self._policy.enforce:
            logger.warning("guardian: it holds %s from before, and releases nothing without --enforce", listing(held))

    async def _act(self) -> None:
        await self._knows_fleet.wait()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._actor.act())
            tasks.create_task(self._actor.tell())

    async def _take_in(self, stopping: asyncio.Event, grace_s: float) -> None:
        """Returns at a stop."""
        waits = [asyncio.create_task(event.wait()) for event in (self._knows_fleet, stopping)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if stopping.is_set():
            return
        intake = Intake(self._log, self._observations, self._casebook, self._fleet, self._actor.wake)
        about_runs, lane = [DiagnosisCompleted.TYPE, VerdictCorrected.TYPE], self._scheduler.value
        runs = Consumer("guardian", about_runs, intake.take_run_event, lane=lane)
        nodes = Consumer("guardian", [NodeObserved.TYPE], intake.take_observation, lane=lane)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(consume(self._log, runs, stopping, grace_s))
            tasks.create_task(consume(self._observations, nodes, stopping, grace_s))
