"""Starts guardians, and looks at what they did from outside."""

import json
import os
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from tests.server.calls import JOB
from tests.servers import Rankscope, eventually

QUICK = ("--interval=0.1", "--release-after=0.5")
NO_BREAKER = ("--max-held=99", "--max-per-window=99")
_EXAMPLE_FAULT = datetime(2026, 5, 12, 14, 3, 18)
_STAMPS = {
    r"2026-05-12 [\d:]{8}": "%Y-%m-%d %H:%M:%S",
    r"2026-05-12_[\d:]{8}": "%Y-%m-%d_%H:%M:%S",
    r"2026-05-12T[\d:]{8}": "%Y-%m-%dT%H:%M:%S",
    r"Tue May 12 [\d:]{8} 2026": "%a %b %d %H:%M:%S %Y",
    r"(?<=[EW])0?512 [\d:]{8}": "%m%d %H:%M:%S",
}


def lost_gpu(host, ago=timedelta(minutes=11)):
    """The example's files, in which `host` lost GPU 2 this long ago by the local clock. They name no zone."""
    shift = (datetime.now(UTC) - ago).astimezone().replace(tzinfo=None) - _EXAMPLE_FAULT

    def moved(stamp, form):
        time = datetime.strptime(re.search(r"\d\d:\d\d:\d\d", stamp)[0], "%H:%M:%S").time()
        return (datetime.combine(_EXAMPLE_FAULT, time) + shift).strftime(form)

    def changed(text):
        for pattern, form in _STAMPS.items():
            text = re.sub(pattern, lambda found, form=form: moved(found[0], form), text)
        return text.replace("node07", host)

    return {changed(name): changed(content.decode()).encode() for name, content in JOB.items() if "06/" not in name}


def scraping(exporters):
    return [f"--dcgm={name}={exporter.url}" for name, exporter in exporters.items()]


def scraped_again(exporter, times):
    enough = exporter.scrapes + times
    eventually(lambda: exporter.scrapes > enough)


class Guarding(Rankscope):
    """`rankscope serve` with a guardian that sees the cluster of `variables`, and no other."""

    def __init__(self, folder, variables, *arguments, **settings):
        self._events = folder / "data" / "events.db"
        data = [] if settings else ["--data", folder / "data"]
        with patch.dict(os.environ, {"NO_PROXY": "*", "no_proxy": "*"} | {k: str(v) for k, v in variables.items()}):
            super().__init__(folder, *arguments, *data, **settings)

    def watching(self):
        self.says("guardian: watching")
        return self

    def says(self, text):
        self.wait_for(lambda: text in self.output)

    def decisions(self, node):
        """The data of its `node.held` and `node.released` events, with their `type`."""
        with closing(sqlite3.connect(f"file:{self._events}?mode=ro", uri=True)) as log:
            rows = log.execute("SELECT body FROM events WHERE type LIKE 'node.%' ORDER BY sequence").fetchall()
        events = (json.loads(body) for (body,) in rows)
        return [event["data"] | {"type": event["type"]} for event in events if event["data"]["node"] == node]

    def decided(self, node, count):
        self.wait_for(lambda: len(self.decisions(node)) >= count)
        decisions = self.decisions(node)
        assert len(decisions) == count, decisions
        return decisions


class Nodes:
    """Nodes of one test, as an administrator sees them."""

    def __init__(self, cluster):
        self._cluster = cluster

    def add(self, name, gpus=False, **metadata):
        status = {"capacity": {"nvidia.com/gpu": "8"}} if gpus else {}
        self._cluster.create("/api/v1/nodes", {"metadata": {"name": name, **metadata}, "status": status})

    def patch(self, name, body, part=""):
        headers = {"Content-Type": "application/merge-patch+json"}
        self._cluster.api.patch(f"/api/v1/nodes/{name}{part}", json=body, headers=headers).raise_for_status()

    def cordon(self, name, cordoned=True):
        self.patch(name, {"spec": {"unschedulable": cordoned or None}})

    def boot(self, name, boot_id):
        self.patch(name, {"status": {"nodeInfo": {"bootID": boot_id}}}, "/status")

    def is_cordoned(self, name):
        return self._cluster.node(name)["spec"].get("unschedulable", False)

    def annotations(self, name):
        return self._cluster.node(name)["metadata"].get("annotations", {})

    def version(self, name):
        return self._cluster.node(name)["metadata"]["resourceVersion"]

    def events(self, name, reason):
        """Their messages."""
        query = {"fieldSelector": f"involvedObject.name={name},reason={reason}"}
        found = self._cluster.api.get("/api/v1/events", params=query).raise_for_status().json()["items"]
        return [event["message"] for event in found]

    def event(self, name, reason):
        [message] = eventually(lambda: self.events(name, reason), f"{reason} on {name}")
        return message

    def remove_all(self):
        self._cluster.api.delete("/api/v1/nodes").raise_for_status()
