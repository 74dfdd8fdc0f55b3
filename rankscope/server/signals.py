"""The first signal lets the work in hand finish. A second hands it back at once."""

import asyncio
import logging
import os
import signal
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_ECHO_S = 0.1  # `timeout` and `sudo` pass on a signal that the whole process group has had already
_HANDING_BACK_S = 3

logger = logging.getLogger(__name__)


@asynccontextmanager
async def stopped_by_signals(grace_s: float) -> AsyncIterator[asyncio.Event]:
    """The first signal sets the event, and the second cancels the block."""
    loop, stopping, first_at = asyncio.get_running_loop(), asyncio.Event(), inf

    def on_signal() -> None:
        nonlocal first_at
        if not stopping.is_set():
            logger.info("stopping: the work in hand has %g s; a second signal stops at once", grace_s)
            first_at = time.monotonic()
            stopping.set()
            _exit_after(grace_s + _HANDING_BACK_S)
        elif time.monotonic() - first_at > _ECHO_S and limit.when() is None:
            logger.warning("stopping at once: the work in hand is handed back")
            limit.reschedule(loop.time())
            _exit_after(_HANDING_BACK_S)

    try:
        async with asyncio.timeout(None) as limit:
            for number in _SIGNALS:
                loop.add_signal_handler(number, on_signal)
            yield stopping
    except TimeoutError:
        if not limit.expired():
            raise
    finally:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_IGN)  # the process is ending, and its exit code should say how


def _exit_after(seconds: float) -> None:
    """Neither a frozen dependency nor a thread keeps the process. What it has not acknowledged is delivered again."""
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), os._exit, [0])
    timer.daemon = True
    timer.start()
