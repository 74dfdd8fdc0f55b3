"""A history with every type of event, made as users would make it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from unittest.mock import patch

from rankscope_schemas.events import NodeObserved, fresh_id
from rankscope_schemas.nodes import Fault, Gpu
from tests.guardian import guarding
from tests.paced import paced_job
from tests.server.calls import BROKEN, CHATTER, JOB_LOG, KERNEL_LOGS, lost_gpu

NODES = ("warm01", "warm02", "gpu11", "gpu12")  # those that the guardian guards
_FOR_EVER = datetime(2200, 1, 1, tzinfo=UTC)


@dataclass
class Cast:
    """What a story's addresses can name."""

    runs: dict[str, str] = field(default_factory=dict)
    workloads: tuple[str, ...] = ("llm", "paced", "drill")
    nodes: tuple[str, ...] = (*NODES, "node07", "node06", "node01")


async def observe(server, node, hot):
    now = datetime.now(UTC)
    faults = [Fault(kind="heat", summary="GPU 0 is at 95 °C.", since=now, needs="time", gpu=0)] if hot else []
    state, gpus = "degraded" if hot else "healthy", [Gpu(index=0, temperature_c=95 if hot else 50)]
    observed = NodeObserved(node=node, observed_at=now, valid_until=_FOR_EVER, state=state, faults=faults, gpus=gpus)
    await server.stores.observations.emit("ingest", fresh_id(), observed)


async def retry(server, run_id):
    letters = (await server.run(run_id))["dead_letters"]
    assert letters
    for letter in letters:
        await server.ask("POST", f"/api/dead-letters/{letter['id']}/retry")


async def rediagnose(server, run_id):
    await server.ask("POST", f"/api/runs/{run_id}/diagnoses")


async def tell(server):
    """The server must guard `NODES`. Its ingest is stopped at the end, so that one run stays pending."""
    runs = (cast := Cast()).runs
    await server.settle()
    await _diagnoses(server, runs)
    await _baselines(server, runs)
    await _failures(server, runs)
    await _holds(server, runs)
    await server.stop("ingest")
    runs["pending"] = await server.upload(lost_gpu(20), workload="llm")
    return cast


async def _diagnoses(server, runs):
    runs["revised"] = await server.upload(
        JOB_LOG, key="revised", name="naïve ✓", workload="llm", labels='{"team": "a"}'
    )
    await server.upload(KERNEL_LOGS, to=runs["revised"])
    with patch("rankscope_eventlog.parts._MAX_PART_BYTES", 1000):  # as for a large job
        runs["in blobs"] = await server.upload(lost_gpu(14), workload="llm")
    runs["deleted"] = await server.upload(lost_gpu(16), key="deleted", workload="llm")
    await server.ask("DELETE", f"/api/runs/{runs['deleted']}")
    runs["corrected"] = await server.upload(lost_gpu(18))
    await server.ask("POST", f"/api/runs/{runs['corrected']}/correction", json={"reason": "The GPU is fine."})
    correction = {"reason": "It was the cable.", "cause": "link_failure", "culprits": [{"host": "node06"}], "by": "kim"}
    await server.ask("POST", f"/api/runs/{runs['corrected']}/correction", json=correction)
    await rediagnose(server, runs["revised"])
    simulation = {"workload": "drill", "simulate": {"scenario": "gpu_lost", "gpus": 4, "nodes": 2, "seed": 1}}
    runs["simulated"] = (await server.ask("POST", "/api/runs", json=simulation))["id"]


async def _baselines(server, runs):
    for day, (name, step_s) in enumerate({"first": 2, "slower": 2.6, "pinned": 1.98}.items(), 1):
        runs[name] = await server.upload(paced_job(step_s, day=day), workload="paced")
    await server.ask("PUT", "/api/baselines/paced", json={"run_id": runs["first"]})
    await server.ask("DELETE", "/api/baselines/paced")
    await server.ask("PUT", "/api/baselines/paced", json={"run_id": runs["pinned"]})


async def _failures(server, runs):
    runs["unreadable"] = await server.upload(BROKEN)
    server.refused = {("ingest", "evidence.received")}
    runs["retried"] = await server.upload(CHATTER)
    server.refused = set()
    await retry(server, runs["retried"])
    server.refused = {("advisor", "diagnosis.completed")}
    runs["set aside"] = await server.upload(CHATTER)
    await retry(server, runs["set aside"])  # in vain
    server.refused = set()


async def _holds(server, runs):
    for node in ("warm01", "warm02"):
        await observe(server, node, hot=True)
        await server.holds(node, 1, is_open=True)
    await observe(server, "warm01", hot=False)
    await server.holds("warm01", 1, is_open=False)
    runs["holding"] = await server.upload(guarding.lost_gpu("gpu11"))
    await server.holds("gpu11", 1, is_open=True)
