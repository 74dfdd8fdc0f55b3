"""Sees each failed job through to its run, in a task of its own."""

import asyncio
import logging
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from rankscope_eventlog.consumer import patiently
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.threads import off_loop
from rankscope_ingest.live.kubernetes.evidence import add_logs, recall, write_pack
from rankscope_ingest.live.kubernetes.jobs import SeenJob
from rankscope_ingest.live.kubernetes.submitting import has_run, run_id_of, submit
from rankscope_ingest.live.kubernetes.view import View

GpuFiles = Callable[[Sequence[str], datetime, datetime], Mapping[str, bytes]]  # called on another thread

_LOOK_BACK_S = 3600  # from the start; the API server has dropped the events of an older failure
_LAG_S = 1.5  # of one watch behind another
_LAST_WORDS_S = 15  # for the pods that still run to say what they saw
_RELIST_S = 30  # twice the longest pause of a watch
_LONGEST_SCRAPE_WAIT_S = 60
_POLL_S = 0.25
_AT_ONCE = 16  # jobs whose logs are in memory

logger = logging.getLogger(__name__)


class Reporter:
    def __init__(
        self, log: EventLog, view: View, files: GpuFiles, scrape_interval_s: float, tasks: asyncio.TaskGroup
    ) -> None:
        self._log, self._view, self._files, self._tasks = log, view, files, tasks
        # A failure's time is rounded down to the second.
        self._next_scrape_s = min(scrape_interval_s + 2, _LONGEST_SCRAPE_WAIT_S)
        self._oldest_s = time.time() - _LOOK_BACK_S
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def start(self, job: SeenJob, failed_at_s: float) -> None:
        if failed_at_s >= self._oldest_s:
            self._tasks.create_task(self._see_through(job, failed_at_s))

    async def _see_through(self, job: SeenJob, failed_at_s: float) -> None:
        try:
            if not await patiently(lambda: has_run(self._log, job.uid)):
                await self._settle(job, failed_at_s)
                async with self._turns:
                    await self._report(job, failed_at_s)
        except Exception:
            logger.exception("%s %s failed, and no run could be made of it", job.kind, job.name)

    async def _settle(self, job: SeenJob, failed_at_s: float) -> None:
        """Waits for what comes just after a failure."""
        view = self._view
        await asyncio.sleep(_LAG_S)
        await _until(lambda: not view.stale_for(job), time.time() + _RELIST_S)
        await _until(lambda: not any(pod.is_running for pod in view.memory.pods_of(job)), failed_at_s + _LAST_WORDS_S)
        nodes = sorted({pod.node for pod in view.memory.pods_of(job) if pod.node})
        scraped_s = failed_at_s + self._next_scrape_s
        if time.time() < scraped_s and await self._gpu_files(nodes, failed_at_s - 2 * self._next_scrape_s, scraped_s):
            await asyncio.sleep(scraped_s - time.time())

    async def _report(self, job: SeenJob, failed_at_s: float) -> None:
        evidence = recall(self._view.memory, job, failed_at_s)
        evidence.missing |= self._view.stale_for(job)
        # No later: by then the node may have another job, whose faults are not this one's.
        gpu_files = await self._gpu_files(evidence.nodes, evidence.start_s, failed_at_s + self._next_scrape_s)
        await add_logs(evidence, self._view.keeper)
        with tempfile.TemporaryFile(prefix="rankscope-") as pack:
            await off_loop(write_pack, evidence, gpu_files, pack)
            is_ours = await patiently(lambda: submit(self._log, evidence, pack))
        if is_ours:
            missing = f"; missing: {evidence.labels()['missing']}" if evidence.missing else ""
            logger.info("%s %s failed, and is run %s%s", job.kind, job.name, run_id_of(job.uid), missing)

    async def _gpu_files(self, nodes: Sequence[str], start_s: float, end_s: float) -> Mapping[str, bytes]:
        return await off_loop(
            self._files, nodes, datetime.fromtimestamp(start_s, UTC), datetime.fromtimestamp(end_s, UTC)
        )


async def _until(condition: Callable[[], bool], deadline_s: float) -> None:
    while not condition() and time.time() < deadline_s:  # noqa: ASYNC110 - any of several watches may bring it about
        await asyncio.sleep(_POLL_S)
