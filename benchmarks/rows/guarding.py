"""From the scrape that decides to the cordon, by the clocks of an exporter and of a watch on the API server."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import httpx
import pytest

from benchmarks.bench import Bench
from benchmarks.measure import Failed
from benchmarks.table import Result, met_if
from rankscope_catalog.throttling import SURE_SAMPLES
from rankscope_simulator.exporter import SimulatedExporter
from tests.kubernetes import kubernetes_cluster
from tests.servers import Rankscope, nats_server, postgres_server
from tests.shipped_rbac import shipped_kubeconfig

_GOAL_S = 1.0
_PATIENCE_S = 30


class _Exporter(SimulatedExporter):
    """Turns hot between two scrapes, so that it knows which is the first to show it."""

    def __init__(self, node: str) -> None:
        super().__init__(node)
        self.turns_hot = False
        self.hot_scrapes_s: list[float] = []

    def scrape(self) -> bytes:
        if self.turns_hot:
            self.set(0, "hot")
            self.hot_scrapes_s.append(time.monotonic())
        return super().scrape()


def guarding(bench: Bench) -> Iterator[Result]:
    fleet, faults, interval_s = bench.size(512, 20), bench.size(20, 2), bench.size(1000, 200) / 1000
    names = [f"node{number:03}" for number in range(fleet)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rankscope-benchmark-")))
        try:
            cluster = stack.enter_context(kubernetes_cluster())
            urls = {"nats_url": stack.enter_context(nats_server())}
            urls["database_url"] = f"{stack.enter_context(postgres_server())}/postgres"
        except (pytest.skip.Exception, pytest.fail.Exception) as missing:
            raise Failed(f"this row {missing.msg}") from None
        for name in names:
            cluster.add_node(name)
        exporters = {name: stack.enter_context(_Exporter(name)) for name in names[:faults]}
        scraped = [f"--dcgm={name}={exporter.url}" for name, exporter in exporters.items()]
        kubeconfig = shipped_kubeconfig(cluster, "rankscope-guardian")
        with patch.dict(os.environ, KUBECONFIG=str(kubeconfig), NO_PROXY="*", no_proxy="*"):
            guardian = stack.enter_context(Rankscope(folder, "guardian", "--enforce", **urls))
            collector = stack.enter_context(Rankscope(folder, "ingest", f"--interval={interval_s}", *scraped, **urls))
        guardian.wait_for(lambda: "guardian: watching" in guardian.output)
        collector.wait_for(lambda: all(exporter.scrapes for exporter in exporters.values()))
        delays_s = [_delay_s(cluster, name, exporter) for name, exporter in exporters.items()]
    usual_s, longest_s = median(delays_s), max(delays_s)
    yield Result(
        f"{faults} GPUs turn hot in turn, among {fleet} Nodes; collector and guardian on NATS and Postgres",
        f"{usual_s:.3f} s from the deciding scrape to the cordon (median), {longest_s:.3f} s at most",
        goal=f"under {_GOAL_S:.0f} s, every time",
        outcome=met_if(longest_s < _GOAL_S),
        figures={"median_s": usual_s, "longest_s": longest_s},
    )


def _delay_s(cluster: Any, name: str, exporter: _Exporter) -> float:
    query = {
        "watch": "true",
        "resourceVersion": 0,
        "fieldSelector": f"metadata.name={name}",
        "timeoutSeconds": _PATIENCE_S,
    }
    response: httpx.Response
    with cluster.api.stream("GET", "/api/v1/nodes", params=query) as response:
        for line in response.iter_lines():
            seen_s, change = time.monotonic(), json.loads(line)
            if change["type"] == "ERROR":
                raise Failed(f"the watch of {name} failed: {change['object'].get('message')}")
            if change["object"]["spec"].get("unschedulable"):
                if len(exporter.hot_scrapes_s) < SURE_SAMPLES:
                    raise Failed(f"{name} was cordoned after only {len(exporter.hot_scrapes_s)} hot scrapes")
                return seen_s - exporter.hot_scrapes_s[SURE_SAMPLES - 1]
            exporter.turns_hot = True  # the first line is the Node as it is, so the watch is on
    raise Failed(f"{name} was not cordoned within {_PATIENCE_S} s")
