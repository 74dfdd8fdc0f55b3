"""One run for each job, whoever publishes it and however often."""

import asyncio
import io

import pytest

from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.log import EventLog
from rankscope_ingest.live.kubernetes.evidence import Evidence
from rankscope_ingest.live.kubernetes.jobs import seen_job
from rankscope_ingest.live.kubernetes.submitting import run_id_of, submit
from rankscope_schemas.events import RunDeleted, RunSubmitted


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
async def test_two_collectors_make_one_run_and_a_deleted_one_stays_away(tmp_path):
    job = seen_job("Job", {"metadata": {"name": "train", "namespace": "ml", "uid": "4f2a"}})
    log, evidence, run_id = EventLog(EmbeddedBackend(tmp_path)), Evidence(job, [], [], [], 0), run_id_of("4f2a")
    await log.backend.open()
    try:
        both = await asyncio.gather(*(submit(log, evidence, io.BytesIO(pack)) for pack in (b"mine", b"yours")))
        assert sorted(both) == [False, True]
        assert len(await log.all_of(RunSubmitted, run_id)) == 1

        await log.emit("api", "deletion", RunDeleted(run_id=run_id))
        await log.purge(run_id)
        assert not await submit(log, evidence, io.BytesIO(b"again"))
        assert not await log.all_of(RunSubmitted, run_id)
        assert not [path for path in (tmp_path / "blobs").rglob("*") if path.is_file()]
    finally:
        await log.backend.close()
