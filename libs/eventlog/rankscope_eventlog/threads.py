"""Runs long, CPU-bound work beside the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import ParamSpec, TypeVar

from rankscope_eventlog.overtime import in_time

P = ParamSpec("P")
T = TypeVar("T")


async def off_loop(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but on a daemon thread: a stopping server does not wait for abandoned work.

    In a consumer, work that outlasts `longest_s` is abandoned too, since a thread cannot be stopped.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work(*args, **kwargs))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    async with in_time():
        return await asyncio.wrap_future(outcome)
