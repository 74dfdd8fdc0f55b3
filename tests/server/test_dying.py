"""Worker processes that really die or work for long, and the commands with which an operator puts things right."""

import json
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from rankscope.cli import app
from tests.server.calls import BROKEN, JOB, Api, problem
from tests.server.conftest import BACKENDS
from tests.server.mortal import BYSTANDER, POISON
from tests.servers import PATIENCE_S, Process, eventually, free_port, nats_server

ROOT = Path(__file__).parents[2]


class Mortal(Api):
    def __init__(self, url, folder):
        super().__init__(url)
        self.folder = folder

    def answer(self, path):
        """None while the server is dead."""
        with suppress(httpx.TransportError):
            response = self.get(path)
            return response.json() if response.is_success else None

    def when(self, run_id, holds):
        return eventually(lambda: (run := self.answer(f"/api/runs/{run_id}")) and holds(run) and run)

    def command(self, *arguments, code=0):
        done = CliRunner().invoke(app, [*arguments, "--url", str(self.base_url)])
        assert done.exit_code == code, done.output
        return done.stdout

    def items(self, *arguments, code=0):
        return json.loads(self.command(*arguments, "--format", "json", code=code))["items"]


@pytest.fixture(scope="module", params=BACKENDS)
def server(request, tmp_path_factory):
    """All the services share one process, so that each death takes all that any of them holds."""
    folder, port = tmp_path_factory.mktemp("mortal"), free_port()
    ours = [name for name in os.environ if name.startswith("RANKSCOPE_") and name != "RANKSCOPE_DRILLS"]
    environment = {name: value for name, value in os.environ.items() if name not in ours} | {"TMPDIR": str(folder)}
    command = [sys.executable, "-m", "tests.server.mortal", folder, "serve", "--port", str(port)]
    with ExitStack() as stack:
        if request.param == "cluster":
            environment["RANKSCOPE_NATS_URL"] = stack.enter_context(nats_server())
            environment["RANKSCOPE_DATABASE_URL"] = request.getfixturevalue("new_database")()
        else:
            command += ["--data", folder / "data"]
        process = stack.enter_context(Process(command, folder / "log", cwd=ROOT, env=environment))
        api = stack.enter_context(Mortal(f"http://127.0.0.1:{port}", folder))
        process.wait_for(lambda: api.answer("/api/runs"))
        yield api


@pytest.mark.quick_on("cluster")
def test_an_upload_that_kills_its_worker_is_set_aside_alone_and_can_be_retried(server):
    bystander = server.upload(JOB | {BYSTANDER: b"slow\n"}, wait=0).json()["id"]
    poisoned = server.upload(JOB | {POISON: b"deadly\n"}, wait=0).json()["id"]
    (server.folder / "armed").touch()
    failed = server.when(poisoned, lambda run: run["status"] == "failed")
    spared = server.when(bystander, lambda run: run["status"] != "pending")
    assert (spared["status"], spared["cause"], spared["revision"], spared["dead_letters"]) == (
        "done",
        "gpu_lost",
        1,
        [],
    )
    assert len((server.folder / "deaths").read_text().split()) <= 5

    [letter] = server.items("dead-letters")
    assert [letter] == failed["dead_letters"]
    assert (letter["run_id"], letter["service"], letter["event_type"]) == (poisoned, "ingest", "evidence.received")
    assert "died 3 times" in letter["reason"] and letter["reason"] in failed["error"]
    assert letter["id"] in server.command("dead-letters", "--run", poisoned)
    assert server.items("dead-letters", "--run", bystander) == []
    assert f"dead-letters --retry-all --run {poisoned}" in server.get(f"/runs/{poisoned}").text
    assert "an upload was not read" in server.command("rediagnose", poisoned, "--wait", code=2)

    (server.folder / "bug").touch()
    assert server.items("dead-letters", "--retry", letter["id"]) == [letter | {"retrying": True}]
    [second] = server.ended(poisoned)["dead_letters"]
    assert (second["event_id"], second["retrying"]) == (letter["event_id"], False)
    assert second["id"] != letter["id"] and "KeyError" in second["reason"]
    assert "no dead letter" in problem(server.post(f"/api/dead-letters/{letter['id']}/retry"), 404)

    (server.folder / "bug").rename(server.folder / "fixed")
    assert "being retried" in server.command("dead-letters", "--retry-all")
    done = server.ended(poisoned)
    assert (done["status"], done["cause"], done["revision"], done["dead_letters"]) == ("done", "gpu_lost", 1, [])
    assert server.items("dead-letters") == []


@pytest.mark.quick_on("cluster")
def test_rediagnose_says_which_verdicts_todays_readers_change(server):
    (server.folder / "blind").touch()
    missed = server.diagnosed(JOB, workload="again")
    (server.folder / "blind").unlink()
    right, other = server.diagnosed(JOB, workload="again"), server.diagnosed(JOB, workload="other")
    unreadable = server.upload(BROKEN, workload="again").json()["id"]
    assert missed["cause"] != "gpu_lost" and missed["rules_version"]

    outcomes = server.items("rediagnose", "--all", "--workload", "again", "--since", "2020-01-01", "--wait")
    assert [(one["id"], one["changed"], one["error"], one["after"]["revision"]) for one in outcomes] == [
        (missed["id"], True, None, 2),
        (right["id"], False, None, 2),
        (unreadable, False, None, 0),
    ]
    assert (outcomes[0]["before"]["verdict"], outcomes[0]["after"]["verdict"]) == (missed["verdict"], right["verdict"])
    assert server.items("dead-letters", "--run", unreadable) == []
    assert server.command("rediagnose", right["id"], "--wait").startswith(f"{right['id']}  unchanged  gpu_lost (high;")

    path, key = f"/api/runs/{other['id']}/diagnoses", {"Idempotency-Key": "once"}
    accepted = server.post(path, headers=key)
    assert (accepted.status_code, accepted.headers["Location"]) == (202, f"/api/runs/{other['id']}")
    again = server.post(path, headers=key, params={"wait": PATIENCE_S})
    assert (again.status_code, again.json()["revision"], again.json()["verdict"]) == (200, 2, other["verdict"])
    assert [event["type"] for event in server.events_of(other["id"])].count("diagnosis.requested") == 1
    problem(server.post("/api/runs/none/diagnoses"), 404)


@pytest.mark.parametrize("server", BACKENDS[1:], indirect=True)
def test_a_run_that_cannot_be_read_again_is_reported_and_keeps_its_verdict(server):
    (server.folder / "fixed").touch()
    run = server.diagnosed(JOB | {POISON: b"deadly\n"})
    (server.folder / "bug").touch()
    [outcome] = server.items("rediagnose", run["id"], "--wait", code=2)
    (server.folder / "bug").unlink()
    assert outcome["changed"] is None and "KeyError" in outcome["error"]
    assert (outcome["after"]["status"], outcome["after"]["verdict"]) == ("done", run["verdict"])
    assert "ingest (again) set aside" in server.get(f"/runs/{run['id']}").text

    server.command("dead-letters", "--retry-all", "--run", run["id"])
    after = server.ended(run["id"])
    assert (after["revision"], after["dead_letters"]) == (3, [])


REPLICA = """
import asyncio, os, sys, time
from rankscope_eventlog.consumer import Consumer, consume
from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.threads import off_loop
from rankscope_schemas.events import RunSubmitted

LOAN_S = 2

def spin():
    until = time.monotonic() + 1.5 * LOAN_S
    while time.monotonic() < until:  # Python's own loop, which holds the interpreter's lock
        pass

async def handle(record):
    print("began", flush=True)
    await off_loop(spin)

async def main():
    log = EventLog(JetStreamBackend(sys.argv[1], loan_s=LOAN_S))
    await log.backend.open()
    consumer = Consumer("ingest", [RunSubmitted.TYPE], handle, heartbeat_s=0.1)
    await log.backend.queue(consumer.queue, consumer.types)
    working = asyncio.create_task(consume(log, consumer, asyncio.Event(), 5))
    print("ready", flush=True)
    if sys.argv[2] == "second":
        await log.emit("api", "long", RunSubmitted(run_id="long"))
        while await log.backend.backlog(consumer.queue):
            await asyncio.sleep(0.1)
        print("settled", flush=True)
    await working

asyncio.run(main())
"""


@pytest.mark.drill
def test_work_that_keeps_a_core_busy_for_longer_than_a_loan_is_done_by_one_of_two_replicas(nats_url, tmp_path):
    with Process([sys.executable, "-c", REPLICA, nats_url, "first"], tmp_path / "first") as first:
        first.wait_for(lambda: "ready" in first.output)
        with Process([sys.executable, "-c", REPLICA, nats_url, "second"], tmp_path / "second") as second:
            second.wait_for(lambda: "settled" in second.output)
            assert (first.output + second.output).count("began") == 1
