"""Keeps one task scraping for each node that has an exporter."""

import asyncio
import logging
import random
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from rankscope_eventlog.consumer import patiently
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.threads import off_loop
from rankscope_ingest.live.dcgm.fetching import exporter_client, fetch
from rankscope_ingest.live.dcgm.node_state import NodeState
from rankscope_ingest.live.dcgm.recent import KEPT_SCRAPES, RecentScrapes
from rankscope_ingest.live.dcgm.reporting import Reporter
from rankscope_ingest.live.dcgm.scrape import Scrape, ScrapeFailed, ScrapeParser

_SHORTEST_LIMIT_S, _LONGEST_LIMIT_S = 2, 10  # for one scrape; the exporter gives up after 10 s itself
_PARSED_ON_THE_LOOP_BYTES = 2**18
_MOST_FILE_BYTES = 64 * 2**20  # of all nodes together

logger = logging.getLogger(__name__)


class DcgmCollector:
    def __init__(self, observations: EventLog, exporters: Mapping[str, str], interval_s: float) -> None:
        """`exporters` holds URLs by node."""
        self._observations, self._interval_s = observations, interval_s
        self._limit_s = min(max(interval_s, _SHORTEST_LIMIT_S), _LONGEST_LIMIT_S)
        self._given = self._urls = dict(exporters)
        self._recent: dict[str, RecentScrapes] = {}  # of each node that has a task

    def set_discovered(self, exporters: Mapping[str, str]) -> None:
        """All that are there now. One that was given at the start wins for its node."""
        self._urls = {**exporters, **self._given}

    def files(self, hosts: Iterable[str], start: datetime, end: datetime) -> dict[str, bytes]:
        """What is kept of these nodes' scrapes in that span, by file name. It may be called from any thread."""
        known = {host: recent for host in hosts if (recent := self._recent.get(host))}
        texts = {host: recent.text(start, end, _MOST_FILE_BYTES // len(known)) for host, recent in known.items()}
        return {re.sub(r"^\.|[^\w.-]", "_", host) + "/dcgm.prom": text for host, text in texts.items() if text}

    async def run(self, stopping: asyncio.Event) -> None:
        tls = ssl.create_default_context()
        tasks: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:
            while not stopping.is_set():
                for node in self._urls.keys() - self._recent.keys():
                    self._recent[node] = RecentScrapes(node)
                    tasks.add(task := group.create_task(self._watch(node, tls)))
                    task.add_done_callback(tasks.discard)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), min(self._interval_s, 1))
            for task in tasks:
                task.cancel()

    async def _watch(self, node: str, tls: ssl.SSLContext) -> None:
        """Goes on for a while without an exporter: a dead node's last scrapes are the ones that a diagnosis needs."""
        reporter, parser = Reporter(self._observations, node, self._interval_s), ScrapeParser()
        state = NodeState(node, await patiently(reporter.last_by_another))
        # Each node keeps its moment in the interval, so that the scrapes are spread over it and do not drift.
        moment_s = random.uniform(0, self._interval_s)
        turns_without_exporter, is_log_away = 0, False
        async with exporter_client(tls) as client:
            while turns_without_exporter < KEPT_SCRAPES:
                await asyncio.sleep((moment_s - asyncio.get_running_loop().time()) % self._interval_s)
                turns_without_exporter = 0 if node in self._urls else turns_without_exporter + 1
                at = datetime.now(UTC)
                try:
                    scrape = await self._scrape(node, client, parser)
                    state.see(scrape, at)
                    self._recent[node].add(scrape, at)
                except ScrapeFailed as error:
                    state.fail(str(error))
                except Exception as error:  # one exporter must not stop the server; the text could quote its URL
                    state.fail(f"internal error in the collector ({type(error).__name__})")
                try:
                    async with asyncio.timeout(_LONGEST_LIMIT_S):
                        await reporter.report(state, at)
                    is_log_away = False
                except OSError as error:
                    if not is_log_away:
                        logger.warning("node %s: its state waits for the log: %s", node, str(error) or "no answer")
                    is_log_away = True
        del self._recent[node]

    async def _scrape(self, node: str, client: httpx.AsyncClient, parser: ScrapeParser) -> Scrape:
        if (url := self._urls.get(node)) is None:
            raise ScrapeFailed("the node has no exporter any more")
        body = await fetch(client, url, self._limit_s)
        return parser.parse(body) if len(body) <= _PARSED_ON_THE_LOOP_BYTES else await off_loop(parser.parse, body)
