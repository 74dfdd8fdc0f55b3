"""The duty behind `--kubernetes`."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping

from rankscope_cluster.client import async_client
from rankscope_eventlog.log import EventLog
from rankscope_ingest.live.kubernetes.exporters import discover
from rankscope_ingest.live.kubernetes.reporter import GpuFiles, Reporter
from rankscope_ingest.live.kubernetes.view import View

logger = logging.getLogger(__name__)


class KubernetesCollector:
    """Raises ClusterUnusable. `files` gives some nodes' GPU data, which is scraped every `scrape_interval_s`."""

    def __init__(
        self,
        log: EventLog,
        namespace: str | None,
        exporter_namespaces: Collection[str],
        set_discovered: Callable[[Mapping[str, str]], None],
        files: GpuFiles,
        scrape_interval_s: float,
    ) -> None:
        self._log, self._namespace = log, namespace
        self._exporter_namespaces, self._set_discovered = exporter_namespaces, set_discovered
        self._files, self._scrape_interval_s = files, scrape_interval_s
        self._client = async_client()

    async def run(self, stopping: asyncio.Event) -> None:
        """A job whose run is not published by the stop is found again at the next start."""
        try:
            async with asyncio.TaskGroup() as tasks:
                working = tasks.create_task(self._work())
                await stopping.wait()
                working.cancel()
        finally:
            await self._client.close()

    async def _work(self) -> None:
        logger.info("watching for failed GPU jobs in %s", self._namespace or "all namespaces")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(discover(self._client, self._exporter_namespaces, self._set_discovered))
            view = View(self._client, self._namespace, tasks)
            await view.follow(Reporter(self._log, view, self._files, self._scrape_interval_s, tasks).start)
