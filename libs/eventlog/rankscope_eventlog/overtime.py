"""Gives up on computing that would never end, so that its queue goes on. Waiting for a store has no such limit."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from rankscope_eventlog.errors import Unprocessable

# The time is counted in steps, so a process that was frozen for hours has used up only one.
_STEPS = 100

_allowed: ContextVar[tuple[float, str] | None] = ContextVar("allowed", default=None)


def allow(longest_s: float, queue: str) -> None:
    """Sets the limit for this task, and for those that it starts."""
    _allowed.set((longest_s, queue))


@asynccontextmanager
async def in_time() -> AsyncIterator[None]:
    """Raises `Unprocessable` once the task's limit, if it has one, has passed."""
    if not (allowed := _allowed.get()):
        yield
        return
    longest_s, queue = allowed
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def step(left: int) -> None:
        nonlocal timer
        if left:
            timer = loop.call_later(longest_s / _STEPS, step, left - 1)
        else:
            limit.reschedule(loop.time())

    timer = loop.call_later(0, step, _STEPS)
    try:
        async with asyncio.timeout(None) as limit:
            try:
                yield
            finally:
                timer.cancel()
    except TimeoutError:
        if limit.expired():
            raise Unprocessable(f"{queue} had not finished with it after {longest_s:,g} s") from None
        raise
