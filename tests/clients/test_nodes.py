"""`nodes`, `correct`, and what `events` makes of holds and corrections."""

import asyncio
from datetime import UTC, datetime, timedelta

from rankscope_eventlog.backend import OBSERVATIONS
from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import NodeHeld, NodeObserved, NodeReleased, fresh_id
from rankscope_schemas.nodes import Fault, Gpu
from tests.clients.commands import Client
from tests.server.calls import Api, lost_gpu
from tests.servers import Deployment, eventually


async def record(backend, *events):
    await backend.open()
    for data in events:
        await EventLog(backend).emit("guardian", fresh_id(), data)
    await backend.close()


def test_an_operator_reads_a_nodes_record_and_overrules_a_verdict(tmp_path):
    now, name = datetime.now(UTC), "node07.example"
    heat = Fault(kind="heat", summary="GPU 2 is at 95 C\x1b[2J", since=now, needs="time", gpu=2)
    gpus = [Gpu(index=2, pci="00000000:4C:00.0", model="H100", temperature_c=95)]
    times = {"observed_at": now, "valid_until": now + timedelta(hours=1)}
    observed = NodeObserved(node=name, state="degraded", faults=[heat], gpus=gpus, **times)
    hold = {"node": name, "hold_id": "1", "scheduler": "slurm", "dry_run": True, "reasons": [heat]}
    holds = NodeHeld(summary="It is hot.", **hold), NodeReleased(summary="It cooled.", by="guardian", **hold)
    asyncio.run(record(EmbeddedBackend(tmp_path / "data"), *holds))
    asyncio.run(record(EmbeddedBackend(tmp_path / "data/nodes", OBSERVATIONS), observed))

    with Deployment(tmp_path) as server, Api(server.url) as api:
        client = Client(server.url)
        first, second = (api.diagnosed(lost_gpu(day))["id"] for day in (11, 12))
        eventually(lambda: api.get("/api/nodes?state=degraded").json()["items"])

        _, row = client.run("nodes", "--repeat-offenders").stdout.splitlines()
        assert " ".join(row.split()) == f"{name} degraded 1 2 of 2 GPU 2 x2 GPU 2 is at 95 C\ufffd[2J."
        assert f"GPU 2 failed 2 times, in runs {second} and {first}." in client.run("nodes", "node07").stdout

        done = client.run("correct", second, "--reason", "a cable\udcff", "--host", "node06", "--by", "ops")
        assert done.stdout.endswith("counts against node06.\n")
        assert [node["blamed"] for node in client.json("nodes")["items"]] == [1, 1]
        assert "inconclusive (corrected)  host node06" in client.run("runs").stdout
        assert "no node node99" in client.error("nodes", "node99")

        lines = [" ".join(line.split()[2:]) for line in client.run("events").stdout.splitlines()]
        assert lines[:2] == [f"{name} node.held dry run: It is hot.", f"{name} node.released dry run: It cooled."]
        assert lines[-1].startswith(f"{second} verdict.corrected by ops on ")
        assert lines[-1].endswith("to no known cause (host node06): a cable?")
