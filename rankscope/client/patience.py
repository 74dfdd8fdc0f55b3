"""Waits for a server that is overloaded or has lost a dependency. A job's epilogue gets no second chance to submit."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from rankscope.client.errors import Busy, Unavailable

T = TypeVar("T")

PATIENCE_S = 120  # an epilogue keeps its nodes from the next job for as long


def until_taken(request: Callable[[], T], warn: Callable[[str], None]) -> T:
    """`request` must be safe to repeat. A server that was never reached is not waited for: its address may be wrong."""
    deadline, pause_s = None, 1
    while True:
        try:
            return request()
        except Unavailable as error:
            if isinstance(error, Busy):
                pause_s = max(error.retry_after_s, 1)
                if deadline is None:
                    deadline = time.monotonic() + PATIENCE_S
                    warn(f"{error}; trying again for up to {PATIENCE_S} s")
            if deadline is None or time.monotonic() + pause_s > deadline:
                raise
        time.sleep(pause_s * random.uniform(1, 1.5))  # or all who were refused together would come back together
