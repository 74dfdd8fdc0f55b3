"""Worker processes, which start only once the input has proved large enough to pay for them."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from rankscope_ingest.cores import usable_cores

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

T = TypeVar("T")

# A forked worker is ready in milliseconds, and a spawned one in the time that this much takes to read.
_WORTHWHILE_BYTES = {"fork": 4 << 20, "spawn": 32 << 20}
# Past this, the one process that gathers the facts is the limit, and each more worker only takes memory.
_MOST_WORKERS = 32


@dataclass(frozen=True, slots=True)
class Workers:
    """By default, one for each usable core, forked where that is safe and not used where it is not.

    `spawn` is safe beside threads, but imports the program's main module again.
    """

    count: int | None = None
    start: Literal["fork", "spawn"] = "fork"
    from_bytes: int | None = None


class Pool:
    def __init__(self, workers: Workers) -> None:
        self.count = workers.count or min(usable_cores(), _MOST_WORKERS)
        self._start = workers.start
        self._bytes_to_go = _WORTHWHILE_BYTES[workers.start] if workers.from_bytes is None else workers.from_bytes
        self._executor: ProcessPoolExecutor | None = None

    def takes(self, size_bytes: int) -> bool:
        """Notes that there is this much more to read, and says whether workers should."""
        self._bytes_to_go -= size_bytes
        if self._executor is None and self.count > 1 and self._bytes_to_go <= 0:
            self._executor = self._started()
            self.count = self.count if self._executor else 1
        return self._executor is not None

    def submit(self, task: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        """Returns what waits for the result. Where a worker dies, as by the OOM killer, this process does its work."""
        here = partial(task, *arguments)
        try:
            return partial(_result, self._executor.submit(here), here) if self._executor else here
        except (RuntimeError, OSError):  # the pool is broken, or the limit on processes is reached
            return here

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def _started(self) -> "ProcessPoolExecutor | None":
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        is_safe = self._start == "spawn" or (sys.platform == "linux" and threading.active_count() == 1)
        if not is_safe or multiprocessing.current_process().daemon:
            return None
        try:
            return ProcessPoolExecutor(self.count, multiprocessing.get_context(self._start), _become_a_worker)
        except (OSError, NotImplementedError):  # no /dev/shm for its semaphores
            return None


def _result(future: "Future[T]", here: Callable[[], T]) -> T:
    from concurrent.futures import BrokenExecutor

    try:
        return future.result()
    except BrokenExecutor:
        return here()


def _become_a_worker() -> None:
    gc.freeze()  # so that a collection does not copy the pages that it shares with its parent
    gc.set_threshold(200_000, 100)
    # Once glibc has freed a block this large, it keeps smaller ones, and each file does not fault its pages in anew.
    bytes(16 << 20)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
