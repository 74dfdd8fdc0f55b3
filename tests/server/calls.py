"""What the server's tests send, and how they read the answers."""

import asyncio
import json
import re
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.servers import PATIENCE_S, eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpu-lost"
JOB = {str(path.relative_to(EXAMPLE)): path.read_bytes() for path in sorted(EXAMPLE.rglob("*")) if path.is_file()}
JOB_LOG = {name: content for name, content in JOB.items() if "/" not in name}
KERNEL_LOGS = {name: content for name, content in JOB.items() if "/" in name}
CHATTER = {"notes.txt": b"Lunch is at noon.\n"}
BROKEN = {"logs.tgz": b"\x1f\x8b\x08\x00 this is not gzip"}


def lost_gpu(day, host="node"):
    """The example's job on another day of May, from 10 to 31. It ran on `host`06, and lost GPU 2 of `host`07."""
    changes = {"May 12": f"May {day}", "05-12": f"05-{day}", "512 14:": f"5{day} 14:", "node0": f"{host}0"}

    def changed(text):
        return re.sub("|".join(changes), lambda found: changes[found[0]], text)

    return {changed(name): changed(content.decode()).encode() for name, content in JOB.items()}


class Api(httpx.Client):
    def __init__(self, url, **options):
        super().__init__(base_url=url, timeout=2 * PATIENCE_S, trust_env=False, **options)

    def upload(self, files, to=None, wait=PATIENCE_S, key=None, **fields):
        """`files` maps names to contents, or is a list of such pairs."""
        return self.post(
            f"/api/runs/{to}/evidence" if to else "/api/runs",
            files=[("files", file) for file in (files.items() if isinstance(files, dict) else files)],
            data=fields,
            params={"wait": wait} if wait else {},
            headers={"Idempotency-Key": key} if key else {},
        )

    def diagnosed(self, files, **options):
        response = self.upload(files, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def simulated(self, scenario, workload=None, key=None, targets=None, **simulate):
        body = {"workload": workload, "targets": targets or {}, "simulate": {"scenario": scenario, **simulate}}
        headers = {"Idempotency-Key": key} if key else {}
        response = self.post("/api/runs", json=body, params={"wait": PATIENCE_S}, headers=headers)
        assert response.status_code == 200, response.text
        return response.json()

    def deltas(self, run_id):
        return self.get(f"/api/runs/{run_id}/deltas").raise_for_status().json()

    def ended(self, run_id):
        def run_if_ended():
            run = self.get(f"/api/runs/{run_id}").raise_for_status().json()
            return run["status"] != "pending" and run

        return eventually(run_if_ended, f"run {run_id}")

    def listed(self, **query):
        return [run["id"] for run in self.get("/api/runs", params=query).raise_for_status().json()["items"]]

    def events_of(self, run_id):
        return self.get(f"/api/runs/{run_id}/events").raise_for_status().json()["items"]

    @contextmanager
    def following(self, **headers):
        with self.stream("GET", "/api/events", headers=headers) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            yield _server_sent_events(response)


def _server_sent_events(response):
    fields = {}
    for line in response.iter_lines():
        if not line and fields:
            yield fields | {"data": json.loads(fields["data"])}
            fields = {}
        elif line and not line.startswith(":"):
            name, _, fields[name] = line.partition(": ")


def problem(response, status):
    """The detail of a problem document."""
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    assert response.json()["status"] == status
    assert response.json()["title"]
    return response.json()["detail"]


async def soon(condition):
    """The first true value of `await condition()`."""
    async with asyncio.timeout(PATIENCE_S):
        while not (value := await condition()):  # noqa: ASYNC110 - what it waits for sends no signal
            await asyncio.sleep(0.02)
    return value
