"""The collector, against exporters on real sockets."""

import asyncio
import socket
import threading
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import httpx
import pytest

from rankscope.offline import report_on
from rankscope_eventlog.backend import OBSERVATIONS, Stream
from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.errors import Unavailable
from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_eventlog.log import EventLog
from rankscope_ingest.live.dcgm.collector import DcgmCollector
from rankscope_ingest.live.dcgm.fetching import exporter_client, fetch
from rankscope_ingest.live.dcgm.node_state import NodeState
from rankscope_ingest.live.dcgm.reporting import Reporter
from rankscope_ingest.live.dcgm.scrape import ScrapeFailed, ScrapeParser
from rankscope_schemas.events import NodeObserved, fresh_id
from rankscope_schemas.nodes import node_key
from rankscope_simulator.exporter import SimulatedExporter, SimulatedGpus
from tests.servers import PATIENCE_S, Rankscope, eventually, free_port

pytestmark = pytest.mark.anyio
INTERVAL_S = 0.04
START = datetime.now(UTC)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def opened(backend):
    await backend.open()
    try:
        yield EventLog(backend)
    finally:
        await backend.close()


@pytest.fixture
async def log(tmp_path):
    async with opened(EmbeddedBackend(tmp_path / "nodes", OBSERVATIONS)) as log:
        yield log


@asynccontextmanager
async def collecting(log, **exporters):
    collector, stopping = DcgmCollector(log, exporters, INTERVAL_S), asyncio.Event()
    task = asyncio.create_task(collector.run(stopping))
    try:
        yield collector
    finally:
        stopping.set()
        await task


async def published(log, node):
    return [NodeObserved(**record.event.data) for record in await log.all_of(NodeObserved, node_key(node))]


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while True:
            if value := await condition():
                return value
            await asyncio.sleep(0.01)


async def becomes(log, node, state, faults=0):
    async def last():
        return [one for one in (await published(log, node))[-1:] if one.state == state and len(one.faults) >= faults]

    return (await until(last))[0]


async def scraped(exporter, times):
    goal = exporter.scrapes + times
    await asyncio.to_thread(eventually, lambda: exporter.scrapes >= goal)


@contextmanager
def answering(answer):
    """The address of a server that sends these bytes to its first client, or for None nothing at all."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        if answer is not None:
            threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (b"HTTP/1.1 500 hunter2\r\nContent-Length: 7\r\n\r\nhunter2", "HTTP 500"),
        (b"HTTP/1.1 302 Found\r\nLocation: /hunter2\r\nContent-Length: 0\r\n\r\n", "HTTP 302"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 700\r\n\r\nhunter2\n", "cut short"),
        (b"SSH-2.0-hunter2\r\n\r\n", "not HTTP"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + b"#" * 9_000_000, "larger than 8 MB"),
        (None, "did not answer within 0.05 s"),
    ],
    ids=["500", "redirect", "truncated", "other protocol", "huge", "silent"],
)
async def test_a_failed_request_says_why_and_quotes_no_secret(answer, why):
    with answering(answer) as address, pytest.raises(ScrapeFailed, match=why) as failure:
        async with exporter_client(False) as client:
            await fetch(client, f"http://me:hunter2@{address}/metrics?key=hunter2", PATIENCE_S if answer else 0.05)
    assert "hunter2" not in str(failure.value)


async def test_silent_and_dead_exporters_delay_no_other(log):
    with SimulatedExporter("good") as good, answering(None) as silent:
        others = {f"silent{number}": f"http://{silent}/metrics" for number in range(20)}
        async with collecting(log, good=good.url, dead=f"http://127.0.0.1:{free_port()}/metrics", **others):
            assert "connection refused" in (await becomes(log, "dead", "unknown")).error
            await scraped(good, 8)
            times = sorted(later - earlier for earlier, later in pairwise(good.scraped_at))
            assert times[len(times) // 2] < 1  # each of the silent ones takes 2 s


async def test_a_flag_wins_over_discovery_and_a_node_that_left_keeps_its_history(log):
    with SimulatedExporter("n1", gpus=2) as given, SimulatedExporter("n2", gpus=4) as found:
        async with collecting(log, n1=given.url) as collector:
            collector.set_discovered({"n1": found.url, "n2": found.url})
            assert [len((await becomes(log, node, "healthy")).gpus) for node in ("n1", "n2")] == [2, 4]
            collector.set_discovered({})
            assert (await becomes(log, "n2", "unknown")).error == "the node has no exporter any more"
            assert list(collector.files(["n2", "n3"], START, datetime.now(UTC))) == ["n2/dcgm.prom"]
            assert collector.files(["n2"], START - timedelta(hours=1), START) == {}
            collector.set_discovered({"n2": found.url})
            await becomes(log, "n2", "healthy")


@pytest.mark.parametrize(
    ("fault", "cause", "simulated"), [("hot", "gpu_throttled", False), ("ecc", "gpu_memory_error", True)]
)
async def test_a_diagnosis_of_the_files_blames_the_node_and_gpu(log, tmp_path, fault, cause, simulated):
    # An exporter's own name for its host need not be the scheduler's.
    with SimulatedExporter("pod-a", simulated=False) as well, SimulatedExporter("pod-b", simulated=simulated) as ill:
        async with collecting(log, node06=well.url, node07=ill.url) as collector:
            await becomes(log, "node07", "healthy")
            ill.set(5, fault)
            await becomes(log, "node07", "degraded")
            await becomes(log, "node06", "healthy")
            files = collector.files(["node06", "node07"], START, datetime.now(UTC))
    for name, content in files.items():
        (tmp_path / "run" / name).parent.mkdir(parents=True)
        (tmp_path / "run" / name).write_bytes(content)
    report = report_on([tmp_path / "run"], workers=1)
    assert (report.verdict.cause, [(one.host, one.gpu) for one in report.verdict.culprits]) == (cause, [("node07", 5)])
    assert report.job.simulated == simulated


async def test_a_restart_and_a_second_replica_change_nothing(log):
    async def four_more():
        later = (await published(log, "n1"))[len(before) :]
        return len(later) >= 4 and later

    with SimulatedExporter("n1") as exporter:
        async with collecting(log, n1=exporter.url):
            await becomes(log, "n1", "healthy")
            exporter.set(1, "hot")
            exporter.set(2, "xid79")
            await becomes(log, "n1", "degraded", faults=2)
        before = await published(log, "n1")
        async with collecting(log, n1=exporter.url), collecting(log, n1=exporter.url):
            after = await until(four_more)
    assert [fault.gpu for fault in before[-1].faults] == [1, 2]
    assert all(one.state != "healthy" and one.faults == before[-1].faults for one in after)


class Replica:
    """A collector's part for one node, on a clock that the test moves."""

    def __init__(self, log, gpus):
        self.gpus, self.state, self.reporter = gpus, NodeState("n1"), Reporter(log, "n1", 15)

    async def scrape(self, *seconds):
        for at in (START + timedelta(seconds=one) for one in seconds):
            if self.gpus:
                self.state.see(ScrapeParser().parse(self.gpus.scrape()), at)
            else:
                self.state.fail("no route")
            await self.reporter.report(self.state, at)


async def timeline(log):
    return [((one.observed_at - START).seconds, one.state) for one in await published(log, "n1")]


async def test_only_changes_and_summaries_are_published_and_none_too_late(log):
    replica = Replica(log, SimulatedGpus("n1"))
    await replica.scrape(*range(0, 150, 15))
    replica.gpus.set(0, "hot")
    await replica.scrape(*range(150, 330, 15))
    assert await timeline(log) == [(0, "healthy"), (120, "healthy"), (180, "degraded"), (300, "degraded")]
    assert all(later.observed_at < earlier.valid_until for earlier, later in pairwise(await published(log, "n1")))


async def test_a_change_waits_for_a_log_that_is_away(log, monkeypatch):
    async def refuse(*_):
        raise Unavailable("the disk is full")

    with SimulatedExporter("n1") as exporter:
        async with collecting(log, n1=exporter.url):
            await becomes(log, "n1", "healthy")
            with monkeypatch.context() as patch:
                patch.setattr(log.backend, "append", refuse)
                exporter.set(3, "xid79")
                await scraped(exporter, 3)
                assert (await published(log, "n1"))[-1].state == "healthy"
            assert (await becomes(log, "n1", "degraded")).faults[0].xid == 79


async def test_a_replica_that_lags_or_is_cut_off_does_not_undo_the_others_news(log):
    gpus = SimulatedGpus("n1")
    first, second = Replica(log, gpus), Replica(log, gpus)
    await second.scrape(0)
    await first.scrape(80)
    gpus.set(0, "hot")
    await first.scrape(95, 110, 125)
    await second.scrape(126)  # its summary is due, and it has seen the heat only once
    await first.scrape(245)
    second.gpus = None
    await second.scrape(250, 265)
    assert (await timeline(log))[2:] == [(125, "degraded"), (126, "degraded"), (245, "degraded")]
    assert len({one.faults[0].since for one in (await published(log, "n1"))[2:]}) == 1
    await second.scrape(600)
    assert (await timeline(log))[-1] == (600, "unknown")


async def test_a_slow_scrape_does_not_overwrite_a_later_one(log):
    first, second = Replica(log, SimulatedGpus("n1")), Replica(log, SimulatedGpus("n1"))
    await first.scrape(0)
    await second.scrape(1)
    first.gpus.set(0, "xid79")
    await first.scrape(125)
    await second.scrape(121)
    assert (await timeline(log))[-1] == (125, "degraded")


@pytest.mark.parametrize("backend", ["embedded", "cluster"])
async def test_observations_expire_by_age(backend, request, tmp_path):
    stream = Stream(OBSERVATIONS.name, OBSERVATIONS.types, kept_s=0.5)
    url = backend == "cluster" and request.getfixturevalue("nats_url")

    def open_log():
        return opened(JetStreamBackend(url, stream=stream) if url else EmbeddedBackend(tmp_path, stream))

    async def observe(node):
        return await log.emit("ingest", fresh_id(), NodeState(node).observation(START, START))

    async def is_gone(node):
        return not await published(log, node)

    async def is_replaced():
        await observe("new")
        return await is_gone("old")

    async with open_log() as log:
        began = time.monotonic()
        assert (await observe("old")).sequence == 1
        await until(is_replaced)
        assert time.monotonic() - began >= 0.49

    async def is_gone_at_a_start():
        nonlocal log
        async with open_log() as log:
            return await is_gone("new")

    await until(is_gone_at_a_start)


def test_serve_shows_a_hot_gpu_and_keeps_the_password_to_itself(tmp_path):
    with SimulatedExporter("node07") as exporter:
        url, dead = exporter.url.replace("//", "//me:hunter2@"), f"http://me:hunter2@127.0.0.1:{free_port()}/metrics"
        flags = ["--data", tmp_path / "data", "--interval", 0.1, f"--dcgm=node07={url}", f"--dcgm=node08={dead}"]
        exporter.set(3, "hot")
        with Rankscope(tmp_path, *flags) as server:
            server.wait_for(lambda: "node node07 is degraded: GPU 3 is too hot" in server.output)
            server.wait_for(lambda: "node node08 is unknown: cannot connect" in server.output)
            server.wait_for(lambda: "too hot" in httpx.get(f"{server.url}/api/nodes/node07", trust_env=False).text)
            assert server.stop() == 0
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
