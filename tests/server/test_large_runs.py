"""Large runs hold up no small one, and replicas share them. A test holds the large work, and times nothing."""

import asyncio
import gzip
import threading
from contextlib import asynccontextmanager
from functools import partial

import pytest

from rankscope.offline import report_on
from rankscope_api.forms import Description
from rankscope_diagnose import service as diagnose_service
from rankscope_eventlog.consumer import consume
from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_ingest import service as ingest_service
from rankscope_ingest import sizing
from rankscope_schemas.simulation import Simulation
from tests.server.by_hand import Services
from tests.server.calls import CHATTER, EXAMPLE, JOB, JOB_LOG, KERNEL_LOGS, soon
from tests.servers import PATIENCE_S

pytestmark = pytest.mark.anyio
LARGE_BYTES = 100_000
LARGE = JOB | {"chatter.gz": gzip.compress(b"Lunch is at noon.\n" * LARGE_BYTES)}  # only once it is unpacked


@pytest.fixture
def new_backend(urls, tmp_path):
    """With a loan of the usual length, which heartbeats keep up."""
    return lambda: JetStreamBackend(urls["nats_url"]) if urls else EmbeddedBackend(tmp_path / "data")


@pytest.fixture
def services(log, database, monkeypatch):
    """To ingest, LARGE is large. To diagnose, any upload with a few facts is."""
    for module in (sizing, ingest_service):
        monkeypatch.setattr(module, "LARGE_BYTES", LARGE_BYTES)
    monkeypatch.setattr(ingest_service, "_FACTS_PER_BATCH", 5)
    return Services(log, database)


class Hold:
    """Stops a stage's work on anything but CHATTER until it is released."""

    def __init__(self, monkeypatch, module, name, is_large):
        self.arrivals, self.released, work = [], threading.Event(), getattr(module, name)

        def held(subject, *args, **options):
            if is_large(subject):
                self.arrivals.append(subject)
                assert self.released.wait(PATIENCE_S)
            return work(subject, *args, **options)

        monkeypatch.setattr(module, name, held)

    async def until(self, count):
        await soon(lambda: asyncio.sleep(0, len(self.arrivals) >= count))


@pytest.fixture(params=["ingest", "diagnose"])
def hold(request, monkeypatch):
    if request.param == "ingest":
        hold = Hold(monkeypatch, ingest_service, "observe", lambda sources: len(sources) > 1)
    else:
        hold = Hold(monkeypatch, diagnose_service, "diagnose", lambda observations: observations.facts)
    yield hold
    hold.released.set()


@asynccontextmanager
async def serving(services, replicas=1):
    stopping = asyncio.Event()
    async with asyncio.timeout(PATIENCE_S), asyncio.TaskGroup() as tasks:
        for consumer in services.all * replicas:
            tasks.create_task(consume(services.log, consumer, stopping, 5))
        yield
        stopping.set()


async def ends(services, *run_ids):
    async def ended(run_id):
        run = await services.api.run(run_id)
        return run.status != "pending" and run

    runs = [await soon(partial(ended, run_id)) for run_id in run_ids]
    return [(run.status, run.cause, run.revision) for run in runs]


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.quick_on("cluster")
async def test_each_replica_takes_one_large_run_and_a_small_one_passes_them_all(services, hold, replicas):
    large = [await services.submit(LARGE) for _ in range(3 * replicas)]
    async with serving(services, replicas):
        await hold.until(replicas)
        assert await ends(services, await services.submit(CHATTER)) == [("done", "inconclusive", 1)]
        assert len(hold.arrivals) == replicas

        hold.released.set()
        assert await ends(services, *large) == [("done", "gpu_lost", 1)] * len(large)
    assert len(hold.arrivals) == len(large)  # none was worked on twice


@pytest.mark.parametrize("large_lane_first", [True, False])
async def test_a_large_run_is_diagnosed_whichever_lane_is_ahead(services, large_lane_first):
    run_id = await services.submit(JOB_LOG, KERNEL_LOGS)
    await services.drain([services.ingest, services.ingest_large])
    lanes = [services.diagnose, services.diagnose_large]
    for lane in reversed(lanes) if large_lane_first else lanes:
        await services.drain([lane])
    await services.drain([consumer for consumer in services.all if consumer not in lanes])
    run = await services.api.run(run_id)
    assert (run.revision, await services.api.report(run)) == (1, report_on([EXAMPLE]))


async def test_a_small_upload_to_a_large_run_makes_a_revision(services):
    run_id = await services.submit(LARGE | {"plain.txt": b"x" * LARGE_BYTES})
    async with serving(services):
        assert await ends(services, run_id) == [("done", "gpu_lost", 1)]
        await services.add(run_id, CHATTER)
        assert await ends(services, run_id) == [("done", "gpu_lost", 2)]


@pytest.mark.parametrize(("gpus", "lane"), [(16, None), (2048, "large")])
async def test_a_simulation_goes_to_one_lane_by_its_size(services, monkeypatch, gpus, lane):
    lanes = []
    await services.api.submit(Description(), Simulation(scenario="healthy", gpus=gpus), None)
    for consumer in (services.ingest, services.ingest_large):

        def write(simulation, folder, consumer=consumer):
            lanes.append(consumer.lane)
            (folder / "notes.txt").write_bytes(CHATTER["notes.txt"])

        monkeypatch.setattr(ingest_service, "write_evidence", write)
        await services.drain([consumer])
    assert lanes == [lane]
