"""Ends an attempt that would never end, so that its queue goes on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rankscope_eventlog.errors import Unprocessable

# The time is counted in steps, so a process that was frozen for hours has used up only one.
_STEPS = 100


@asynccontextmanager
async def ended_after(longest_s: float, queue: str) -> AsyncIterator[None]:
    """Raises `Unprocessable`. A thread that the attempt started cannot be stopped, and is left to itself."""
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
