"""One `serve ingest` that scrapes a fleet of simulated exporters."""

import asyncio
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from benchmarks.bench import Bench
from benchmarks.measure import MB, Failed, cpu_so_far_s
from benchmarks.table import Result, met_if
from rankscope_eventlog.backend import OBSERVATIONS
from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import NodeObserved
from rankscope_simulator.exporter import SimulatedGpus
from tests.servers import Rankscope, nats_server, postgres_server

_GPUS = 8
_MOST_CORES = 0.5
_ON_TIME = 1.5  # intervals between two scrapes; a missed one makes it 2


@dataclass
class _Exporter:
    gpus: SimulatedGpus
    scraped_s: list[float] = field(default_factory=list)


def scraping(bench: Bench) -> Iterator[Result]:
    # Eight rounds hold one summary of each node.
    nodes, interval_s, rounds = bench.size(512, 8), bench.size(15, 1), bench.size(8, 2)
    fleet = {name: _Exporter(SimulatedGpus(name, _GPUS)) for name in (f"node{n:03}" for n in range(nodes))}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rankscope-benchmark-")))
        try:
            urls = {"nats_url": stack.enter_context(nats_server())}
            urls["database_url"] = f"{stack.enter_context(postgres_server())}/postgres"
        except (pytest.skip.Exception, pytest.fail.Exception) as missing:
            raise Failed(f"this row {missing.msg}") from None
        url = stack.enter_context(_serving(fleet))
        flags = [f"--dcgm={name}={url}/{name}/metrics" for name in fleet]
        collector = stack.enter_context(Rankscope(folder, "ingest", f"--interval={interval_s}", *flags, **urls))
        collector.wait_for(lambda: all(exporter.scraped_s for exporter in fleet.values()))
        pid = collector.child.pid
        start_s, cpu_s = time.monotonic(), cpu_so_far_s(pid)
        time.sleep(rounds * interval_s)
        end_s, cpu_s = time.monotonic(), cpu_so_far_s(pid) - cpu_s
        memory_mb = psutil.Process(pid).memory_info().rss / MB
        for number, exporter in enumerate(fleet.values()):  # to show that what was fetched is judged too
            exporter.gpus.set(number % _GPUS, "xid79")
        observed = asyncio.run(_observations(urls["nats_url"], nodes, patience_s=2 * interval_s + 10))
    blamed = {(one.node, fault.gpu, fault.xid) for one in observed for fault in one.faults}
    if blamed != {(name, number % _GPUS, 79) for number, name in enumerate(fleet)}:
        raise Failed(f"each of {nodes} nodes has one lost GPU, and {len(blamed)} faults were found, or the wrong ones")
    times = [[start_s, *(s for s in its.scraped_s if start_s < s < end_s), end_s] for its in fleet.values()]
    gaps_s = [later - earlier for its in times for earlier, later in pairwise(its)]
    scrapes = len(gaps_s) - nodes
    missed = sum(gap_s > _ON_TIME * interval_s for gap_s in gaps_s) + sum(one.state == "unknown" for one in observed)
    cores, scrape_kb = cpu_s / (end_s - start_s), len(fleet["node000"].gpus.scrape()) / 1000
    yield Result(
        f"{nodes} exporters of {_GPUS} GPUs ({scrape_kb:.0f} kB), every {interval_s} s for {rounds * interval_s} s",
        f"{cores:.2f} of a core; {missed} of {scrapes:,} scrapes missed, {max(gaps_s):.2f} s apart at most",
        goal=f"at most {_MOST_CORES} of a core, and none missed",
        outcome=met_if(cores <= _MOST_CORES, not missed),
        figures={"cores": cores, "scrapes": scrapes, "missed": missed, "gap_s": max(gaps_s), "memory_mb": memory_mb},
    )


@contextmanager
def _serving(fleet: dict[str, _Exporter]) -> Iterator[str]:
    """One port serves them all. The collector shares no connection between nodes, so that saves it nothing."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            exporter = fleet[self.path.split("/")[1]]
            body = exporter.gpus.scrape()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            exporter.scraped_s.append(time.monotonic())

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = len(fleet)

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


async def _observations(nats_url: str, degraded: int, patience_s: float) -> list[NodeObserved]:
    """All that were published, up to the one that makes so many nodes degraded."""
    log, deadline = EventLog(JetStreamBackend(nats_url, stream=OBSERVATIONS)), time.monotonic() + patience_s
    observed: list[NodeObserved] = []
    sequence, nodes = 0, set[str]()
    await log.backend.open()
    try:
        while len(nodes) < degraded and time.monotonic() < deadline:
            if record := await log.next_after(sequence):
                sequence = record.sequence
                observed.append(one := await log.unwrap(record.event, NodeObserved))
                nodes |= {one.node} if one.faults else set()
            else:
                await asyncio.sleep(0.1)
    finally:
        await log.backend.close()
    return observed
