"""Brings nodes in line with their cases, and tells of what it did."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from rankscope_eventlog.log import EventLog
from rankscope_guardian.case import Case
from rankscope_guardian.casebook import Casebook
from rankscope_guardian.decision import Decision, Setting, decide
from rankscope_guardian.fleet import Adapter, Fleet, Machine, Refused
from rankscope_guardian.intake import latest_observation
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_guardian.reasons import note_observation
from rankscope_schemas.events import NodeObserved

_MOST_ROUNDS = 5  # an order and its confirmation take two, and a conflict with the kubelet one more

logger = logging.getLogger(__name__)


class Actor:
    def __init__(
        self,
        adapter: Adapter,
        casebook: Casebook,
        observations: EventLog,
        fleet: Fleet,
        scheduler: Scheduler,
        policy: Policy,
    ) -> None:
        self._adapter, self._casebook, self._observations, self._fleet = adapter, casebook, observations, fleet
        self._scheduler, self._policy = scheduler, policy
        self._due: set[str] = set()
        self._has_work, self._has_news = asyncio.Event(), asyncio.Event()
        self._troubles: dict[str, str] = {}

    def wake(self, node: str) -> None:
        self._due.add(node)
        self._has_work.set()

    async def act(self) -> None:
        """For ever: on the nodes that it was woken for, and at each tick on all open cases."""
        clock, tick_at = asyncio.get_running_loop().time, 0.0
        while True:
            self._has_work.clear()
            is_tick = clock() >= tick_at
            if not await self._tried("deciding", partial(self._go_through, is_tick)):
                await asyncio.sleep(self._policy.tick_s)
            if is_tick:
                tick_at = clock() + self._policy.tick_s
            await _wait(self._has_work, tick_at - clock())

    async def tell(self) -> None:
        """For ever. Apart from acting, so that neither waits for the other."""
        while True:
            self._has_news.clear()
            await self._tried("publishing", self._casebook.publish)
            await self._tried("announcing", self._announce)
            await _wait(self._has_news, self._policy.tick_s)

    async def _go_through(self, is_tick: bool) -> None:
        due, self._due = self._due, set()
        try:
            machines = self._fleet.machines
            await self._casebook.enrol({node: machines[node] for node in due if node in machines}, datetime.now(UTC))
            cases = [*await self._casebook.read(due), *(await self._casebook.read() if is_tick else ())]
            setting = await self._setting() if cases else None
            for case in {case.node: case for case in cases}.values():
                # By what is at hand first, so that a case that only waits costs no request and no lock.
                if setting and (guess := decide(case, machines.get(case.node), setting)) != Decision(case):
                    await self._tried(case.node, partial(self._settle, guess.case), passing=(OSError,))
        except BaseException:
            self._due |= due
            raise

    async def _settle(self, case: Case) -> None:
        """Goes by the node as it is now and by its latest observation, whatever event led here."""
        async with self._casebook.sole_actor():
            for _ in range(_MOST_ROUNDS):
                observed = await latest_observation(self._observations, case.exporter or case.node)
                machine = await self._adapter.read(case.node)
                self._fleet.update({case.node: machine}, is_whole=False)
                deciding = partial(_decide_afresh, machine, observed, await self._setting())
                decision = await self._casebook.change(case.node, deciding)
                for remark in decision.remarks:
                    logger.info("guardian: %s: %s", case.node, remark)
                for notice in decision.notices:
                    level = logging.WARNING if notice.is_warning else logging.INFO
                    logger.log(level, "guardian: %s: %s", notice.node, notice.message)
                    self._has_news.set()
                if not (decision.order and machine):
                    return
                await self._adapter.carry_out(decision.order, machine)
        raise Refused("it keeps changing, or something undoes each change")

    async def _setting(self) -> Setting:
        tally = await self._casebook.tally(self._fleet.size, self._policy, datetime.now(UTC))
        return Setting(self._scheduler, self._policy, tally, datetime.now(UTC))

    async def _announce(self) -> None:
        for notice in await self._casebook.waiting_notices():
            announce = partial(self._adapter.announce, notice)
            if await self._tried(f"{notice.title} of {notice.node}", announce, passing=(OSError,)):
                await self._casebook.drop_notice(notice)

    async def _tried(
        self, matter: str, work: Callable[[], Awaitable[None]], passing: tuple[type[Exception], ...] = ()
    ) -> bool:
        """Whatever fails is tried again at a later tick, and the same failure is logged once."""
        try:
            await work()
        except passing:
            raise
        except Exception as error:
            if self._troubles.get(matter) != (why := str(error) or type(error).__name__):
                self._troubles[matter] = why
                is_bug = not isinstance(error, OSError | Refused)
                logger.error("guardian: %s: %s; will keep trying", matter, why, exc_info=is_bug)
            return False
        self._troubles.pop(matter, None)
        return True


def _decide_afresh(machine: Machine | None, observed: NodeObserved | None, setting: Setting, case: Case) -> Decision:
    if observed and machine:
        note_observation(case, observed, setting.now)
    return decide(case, machine, setting)


async def _wait(event: asyncio.Event, limit_s: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(limit_s):
            await event.wait()
