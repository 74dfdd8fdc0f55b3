"""Whether the dependencies answer, and the two health routes, which every role can serve."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from fastapi import APIRouter

from rankscope_api.problems import Problem, words_for

T = TypeVar("T")
Check = Callable[[], Awaitable[object]]
_CHECK_TIMEOUT_S, _STEPS = 3, 30
_CANCEL_AGAIN_S = 3


def abandon(task: asyncio.Future[Any]) -> None:
    """Cancels it until it ends: its clean-up may wait for the same frozen server."""
    if task.cancel():
        task.get_loop().call_later(_CANCEL_AGAIN_S, abandon, task)
    elif not task.cancelled():
        task.exception()  # so that asyncio does not report it


async def promptly(question: Awaitable[T]) -> T:
    """Unlike `asyncio.timeout`, it does not wait for what it has cancelled."""
    task = asyncio.ensure_future(question)
    try:
        # In steps, so that time in which this process was too busy to listen is not held against another.
        for _ in range(_STEPS):
            if (await asyncio.wait([task], timeout=_CHECK_TIMEOUT_S / _STEPS))[0]:
                return task.result()
        raise TimeoutError(f"the event log or the database did not answer within {_CHECK_TIMEOUT_S} s")
    finally:
        abandon(task)


class Health:
    """Those who ask at the same time share one round of checks."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self._checks = checks
        self._round: asyncio.Task[OSError | None] | None = None

    async def trouble(self) -> OSError | None:
        if not self._round or self._round.done():
            self._round = asyncio.create_task(self._check())
        return await asyncio.shield(self._round)

    async def _check(self) -> OSError | None:
        try:
            for check in self._checks:
                await promptly(check())
        except OSError as error:
            return error
        return None


def health_router(health: Health) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/healthz")
    async def is_alive() -> dict[str, str]:
        """The process answers."""
        return {"status": "ok"}

    @router.get("/readyz")
    async def is_ready() -> dict[str, str]:
        """The event log and the database answer too. Otherwise 503."""
        if error := await health.trouble():
            raise Problem(503, words_for(error), headers={"Retry-After": "5"})
        return {"status": "ok"}

    return router
