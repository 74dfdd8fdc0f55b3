"""What retention and the sweeps take, and what they leave."""

import asyncio
import io
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial

import nats
import pytest
from sqlalchemy import event as sql_event

from rankscope_api import retention
from rankscope_api.forms import Description
from rankscope_api.retention import expire_runs, keep_tidy, sweep_blobs
from rankscope_bundle.scratch import scratch_folder, sweep_scratch_folders
from rankscope_eventlog import jetstream_blobs
from rankscope_eventlog.backlog import first_use
from rankscope_eventlog.errors import MissingBlob
from rankscope_eventlog.log import describe_blob
from rankscope_eventlog.sweeping import Sweep
from rankscope_guardian.breaker import Tally
from rankscope_guardian.casebook import Casebook
from rankscope_guardian.decision import Setting, decide
from rankscope_guardian.fleet import Fleet, Machine
from rankscope_guardian.intake import Intake
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_schemas.events import DiagnosisCompleted, EvidenceReceived, NodeHeld, RunDeleted, fresh_id
from rankscope_schemas.nodes import node_key
from rankscope_store import history, outbox
from rankscope_store.holds import holds_of
from rankscope_store.runs import RunFilter, list_runs
from rankscope_store.tables import metadata
from rankscope_store.tables.diagnose import diagnose_outbox
from tests.erasure.site import messages_in
from tests.guardian.guarding import lost_gpu
from tests.server.by_hand import Services, pack_of
from tests.server.calls import CHATTER, JOB

pytestmark = pytest.mark.anyio
now = partial(datetime.now, UTC)


def much_later():
    """A file's time comes from a coarser clock, and so does no harm only where the margin is wide."""
    return now() + timedelta(hours=1)


async def run_ids(database):
    async with database.reading() as connection:
        return {run.id for run in await list_runs(connection, RunFilter(), 100)}


async def content_of(log, blob):
    try:
        async with log.open_blob(blob) as file:
            return file.read()
    except MissingBlob:
        return None


async def test_old_runs_go_but_for_the_pinned_the_pending_and_the_lately_added_to(log, database, monkeypatch):
    monkeypatch.setattr(retention, "_RUNS_AT_ONCE", 2)
    services = Services(log, database)
    pinned = await services.api.submit(Description(workload="w"), pack_of(JOB), None)
    _, added_to, _ = [await services.submit(CHATTER) for _ in range(3)]
    cutoff = now()
    await services.add(added_to, {"more.txt": b"And tea at four.\n"})
    young = await services.submit(CHATTER)
    await services.drain(services.all)
    async with database.reading() as connection:
        row = await history.find_row(connection, pinned)
    await services.api.pin(row, True)

    await expire_runs(services.api, cutoff)
    assert await run_ids(database) == {pinned, added_to, young}

    pending = await services.submit(CHATTER)
    await services.api.pin(row, False)
    await expire_runs(services.api, now())
    assert await run_ids(database) == {pending}


async def test_a_hold_keeps_its_runs_from_retention_and_none_of_their_lines_from_deletion(log, database):
    services, fleet, marker = Services(log, database), Fleet(), "Zq7marker"
    fleet.update({"held": (machine := Machine("held"))}, is_whole=True)
    casebook = Casebook(log, database, Scheduler.KUBERNETES)
    intake = Intake(log, log, casebook, fleet, lambda _: None)

    async def guard(event_type, run_id):
        await intake.take_run_event(await log.last_of(event_type, run_id))
        setting = Setting(Scheduler.KUBERNETES, Policy(), Tally(10, frozenset(), frozenset()), now())
        await casebook.change("held", lambda case: decide(case, machine, setting))
        await casebook.publish()
        notices = await casebook.waiting_notices()
        for notice in notices:
            await casebook.drop_notice(notice)
        return [notice.message for notice in notices]

    # The verdict's summary quotes the first's line. The second extends the hold.
    files = lost_gpu("held")
    error = f"[rank6]: Unable to determine the device handle for GPU2: 0000:4C:00.0: Unknown Error {marker}\n"
    first = {"slurm-7310.out": files["slurm-7310.out"].replace(b"[rank1]:", error.encode() + b"[rank1]:", 1)}
    second = {name: text.replace(b"name=<unknown>", f"name={marker}".encode()) for name, text in files.items()}
    runs = [await services.submit(first), await services.submit(second)]
    await services.drain(services.all)
    assert marker in (await services.api.run(runs[0])).verdict.summary
    for run_id in runs:
        [notice] = await guard(DiagnosisCompleted, run_id)
        assert marker in notice
    async with database.reading() as connection:
        [hold] = await holds_of(connection, "held", 10)
    assert marker in hold.reasons[0].evidence[0].text

    await expire_runs(services.api, much_later())
    assert await run_ids(database) == set(runs)

    for run_id in runs:
        await services.api.delete(run_id)
        await guard(RunDeleted, run_id)
        for consumer in services.all:
            await consumer.handle(await log.last_of(RunDeleted, run_id))
    assert await log.last_of(NodeHeld, node_key("held"))
    assert marker not in repr(await services.rows(*metadata.sorted_tables))
    after = 0
    while record := await log.next_after(after):
        assert marker not in record.event.model_dump_json()
        after = record.sequence


async def test_a_sweep_takes_only_old_blobs_that_nothing_names_or_is_about_to(log, database):
    api, started = Services(log, database).api, now()
    named, unnamed, awaited = [await log.put_blob(run, io.BytesIO(b"%d" % n)) for n, run in enumerate("aab")]
    await log.emit("api", fresh_id(), EvidenceReceived(run_id="a", pack=named))
    async with database.writing("diagnose", "b") as connection:
        event = await log.wrap("diagnose", fresh_id(), EvidenceReceived(run_id="b", pack=awaited))
        await outbox.enqueue(connection, diagnose_outbox, event)
    await first_use(log.backend, "queue", started)

    await sweep_blobs(api, started - timedelta(minutes=1))
    assert await content_of(log, unnamed) == b"1"
    await sweep_blobs(api, much_later())
    assert [await content_of(log, blob) for blob in (named, unnamed, awaited)] == [b"0", None, b"2"]
    assert await first_use(log.backend, "queue", now()) == started


async def test_a_sweep_leaves_the_uploads_of_runs_that_the_log_has_lost(log, database):
    services = Services(log, database)
    received = await log.last_of(EvidenceReceived, await services.submit(CHATTER))
    for sequence in range(1, received.sequence + 1):
        await log.backend.erase(sequence)
    await sweep_blobs(services.api, much_later())
    assert await content_of(log, *received.event.blobs())


async def test_a_blob_that_is_written_again_while_a_sweep_weighs_it_stays(log, tmp_path, monkeypatch):
    monkeypatch.setattr(jetstream_blobs, "RENEWED_AFTER", timedelta())
    blob = await log.put_blob("a", io.BytesIO(b"a retried upload"))
    before = now()
    if (path := tmp_path / "data" / "blobs" / blob.key).exists():
        os.utime(path, (0, 0))
        before -= timedelta(minutes=1)
    weighed = []

    async def is_needed(key):
        weighed.append(key)
        await log.put_blob("a", io.BytesIO(b"a retried upload"))
        return False

    await log.backend.sweep_blobs(Sweep(before, is_needed))
    assert (weighed, await content_of(log, blob)) == ([blob.key], b"a retried upload")


class BreakingOff(io.BytesIO):
    def read(self, size=-1):
        if self.tell():
            raise EOFError
        return super().read(size)


@pytest.mark.parametrize("urls", ["cluster"], indirect=True)
async def test_the_chunks_of_a_writer_that_died_are_purged_with_their_run_or_else_swept(log, database, urls):
    async def runs_with_chunks():
        return {where.split(".")[3] for where, _ in await messages_in(urls["nats_url"]) if ".C." in where}

    started = now()
    for run_id in ("a", "ab"):
        with pytest.raises(EOFError):
            await log.backend.put_blob(f"{run_id}/{'0' * 64}", BreakingOff(bytes(1 << 20)))
    await log.purge("a")
    await sweep_blobs(Services(log, database).api, started)
    assert await runs_with_chunks() == {"ab"}
    await sweep_blobs(Services(log, database).api, much_later())
    assert await runs_with_chunks() == set()


async def test_a_purge_takes_the_blobs_that_no_event_names(log):
    blobs = [await log.put_blob(run_id, io.BytesIO(b"its event was never written")) for run_id in ("a", "ab")]
    await log.purge("a")
    assert [bool(await content_of(log, blob)) for blob in blobs] == [False, True]


@pytest.mark.parametrize("urls", ["cluster"], indirect=True)
async def test_a_purge_takes_a_blob_that_the_object_stores_own_client_wrote(log, urls):
    blob = describe_blob("a", io.BytesIO(content := b"its chunks do not name their run"))
    async with await nats.connect(urls["nats_url"]) as client:
        await (await client.jetstream().object_store(jetstream_blobs.BUCKET)).put(blob.key, content)
    await log.emit("api", fresh_id(), EvidenceReceived(run_id="a", pack=blob))
    assert await content_of(log, blob) == content
    await log.purge("a")
    assert await messages_in(urls["nats_url"]) == []


@pytest.mark.parametrize("urls", ["embedded"], indirect=True)
async def test_a_stop_in_the_middle_of_a_checkpoint_is_a_clean_one(log, database):
    api = Services(log, database).api
    async with database.reading() as connection:
        engine = connection.sync_engine

    @sql_event.listens_for(engine, "before_cursor_execute")
    def stop(_connection, _cursor, statement, *_):
        if "wal_checkpoint" in statement:
            api.stopping.set()
            asyncio.current_task().cancel()  # as the stop does, a moment later

    await keep_tidy(api, None, api.stopping)
    await database.ping()


def test_a_killed_workers_scratch_folder_is_swept_and_a_living_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "rankscope-of-a-command").mkdir()
    work = "from rankscope_bundle.scratch import *\nwith scratch_folder() as it: print(it.name, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", work], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as worker:
        evidence = tmp_path / worker.stdout.readline().strip() / "0"
        evidence.write_text("evidence")
        sweep_scratch_folders()
        assert evidence.exists()
        worker.kill()
    with scratch_folder() as own:
        sweep_scratch_folders()
        assert {path.name for path in tmp_path.iterdir()} == {own.name, "rankscope-of-a-command"}
    assert not own.exists()
