"""The services' handlers, given a run's events by hand: repeated, out of order, and cut short by crashes."""

import asyncio
import random

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, text

from rankscope.offline import report_on
from rankscope_api.forms import Description
from rankscope_eventlog.errors import Unavailable
from rankscope_eventlog.letters import set_aside
from rankscope_schemas.events import DiagnosisCompleted, EvidenceReceived, RunFailed
from rankscope_store import history, tables
from rankscope_store.errors import DatabaseUnusable
from tests.paced import paced_job
from tests.server.by_hand import Services, pack_of
from tests.server.calls import CHATTER, EXAMPLE, JOB, JOB_LOG, KERNEL_LOGS

pytestmark = pytest.mark.anyio


@pytest.fixture
def services(log, database):
    return Services(log, database)


def chaos(seed):
    chance = random.Random(seed)
    return lambda deliveries: chance.sample(deliveries * 2, 2 * len(deliveries))


@pytest.mark.parametrize("seed", range(3))
async def test_any_order_and_repetition_give_the_same_report(services, seed):
    run_id = await services.submit(JOB_LOG, KERNEL_LOGS)
    await services.drain([services.ingest])  # so that diagnose can meet an upload's end before its start
    await services.drain(services.all, chaos(seed))
    run = await services.api.run(run_id)
    assert (run.status, await services.api.report(run)) == ("done", report_on([EXAMPLE]))

    # More of the same changes nothing, and the API's tables can be made again from the log.
    settled, events = await services.rows(*tables.metadata.sorted_tables), await services.log.backend.last_sequence()
    async with services.database.writing("test", run_id) as connection:
        for table in (tables.api.runs, tables.api.run_hosts, tables.api.api_ledger):
            await connection.execute(delete(table))
    await services.drain(services.all, chaos(seed + 100))
    assert await services.rows(*tables.metadata.sorted_tables) == settled
    assert await services.log.backend.last_sequence() == events


async def test_diagnose_waits_for_every_upload_that_it_knows_of(services):
    run_id = await services.submit(JOB_LOG, KERNEL_LOGS)
    for _, record in await services.deliveries([services.ingest]):
        assert await services.log.last_of(DiagnosisCompleted, run_id) is None
        await services.ingest.handle(record)
        await services.drain([services.diagnose])
    completed = (await services.log.last_of(DiagnosisCompleted, run_id)).event.data
    assert (completed["revision"], len(completed["uploads"])) == (1, 2)


async def test_replicas_that_race_commit_one_revision(services):
    await services.submit(JOB)
    await services.drain([services.ingest])
    await asyncio.gather(*(services.drain([services.diagnose]) for _ in range(4)))
    [diagnoses] = await services.rows(tables.diagnose.diagnoses)
    assert [row.revision for row in diagnoses] == [1]


@pytest.mark.parametrize("lost", ["evidence.received", "evidence.read", "diagnosis.completed", "advice.issued"])
async def test_a_crash_before_a_publish_heals_on_redelivery(services, monkeypatch, lost):
    publish = services.log.publish

    async def crash(event):
        if event.type == lost:
            raise Unavailable
        return await publish(event)

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(services.log, "publish", crash)
        await services.submit(JOB)
        await services.drain(services.all)
    await services.drain(services.all)
    [run], *outboxes = await services.rows(
        tables.api.runs, tables.diagnose.diagnose_outbox, tables.advisor.advisor_outbox
    )
    assert (run.status, run.revision, run.cause, outboxes) == ("done", 1, "gpu_lost", [[], []])


async def fail(services, service, record):
    event = record.event
    failure = RunFailed(run_id=event.subject, service=service, event_id=event.id, event_type=event.type, reason="a bug")
    await services.log.emit(service, "failure", failure)


async def test_an_upload_that_ingest_gave_up_on_does_not_hold_up_the_next(services):
    run_id = await services.submit(CHATTER)
    await fail(services, "ingest", await services.log.last_of(EvidenceReceived, run_id))
    others = [consumer for consumer in services.all if consumer.service != "ingest"]
    await services.drain(others)
    run = await services.api.run(run_id)
    assert (run.status, run.error, run.bad_input) == ("failed", "upload 1: a bug", False)

    await services.api.add_evidence(run_id, pack_of(JOB), None)
    await services.ingest.handle(await services.log.last_of(EvidenceReceived, run_id))
    await services.drain(others)
    assert (await services.api.run(run_id)).cause == "gpu_lost"


async def test_a_run_whose_failure_the_api_set_aside_gets_a_letter(services):
    run_id = await services.submit(CHATTER)
    await fail(services, "ingest", await services.log.last_of(EvidenceReceived, run_id))
    await services.drain([services.diagnose])
    outcome = (await services.log.last_of(RunFailed, run_id)).event
    await set_aside(services.log, "api", None, outcome, "a bug")
    assert (await services.log.last_of(RunFailed, run_id)).event.data["event_id"] == outcome.id


async def test_a_failure_shows_on_its_run_until_the_next_upload(services):
    run_id = await services.submit(JOB)
    await services.drain([services.ingest, services.diagnose])
    await fail(services, "advisor", await services.log.last_of(DiagnosisCompleted, run_id))
    await services.drain([services.api.consumer()])
    assert (await services.api.run(run_id)).error == "a bug"
    await services.api.add_evidence(run_id, pack_of(CHATTER), None)
    assert (await services.api.run(run_id)).status == "pending"


async def test_a_late_event_does_not_bring_back_a_deleted_run(services):
    run_id = await services.submit(JOB)
    late = await services.deliveries([services.api.consumer()])
    await services.api.delete(run_id)
    for consumer, record in late:
        await consumer.handle(record)
    assert await services.rows(tables.api.runs) == [[]]


async def test_any_order_of_events_gives_the_same_baselines_and_pins(services):
    steps_s = (2, 2.6, 2.02, 1.98)
    ids = [await services.api.submit(Description(workload="w"), pack_of(paced_job(s)), None) for s in steps_s]
    await services.drain(services.all)
    for run_id in ids[1:3]:
        async with services.database.reading() as connection:
            row = await history.find_row(connection, run_id)
        await services.api.pin(row, pinned=True)
    settled = await services.rows(tables.api.history, tables.api.pins)
    assert sorted(row.standing for row in settled[0]) == ["counted", "counted", "counted", "worse"]

    async with services.database.writing("test", "") as connection:
        for table in (
            tables.api.runs,
            tables.api.run_hosts,
            tables.api.api_ledger,
            tables.api.history,
            tables.api.pins,
        ):
            await connection.execute(delete(table))
    await services.drain([services.api.consumer()], chaos(0))
    assert await services.rows(tables.api.history, tables.api.pins) == settled
    async with services.database.reading() as connection:
        assert (await history.pinned_row(connection, row.group)).run_id == ids[2]


async def test_the_migrations_make_the_tables(database):
    async with database.reading() as connection:
        differences = await connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), tables.metadata)
        )
    assert differences == []


async def test_tables_from_a_newer_version_are_left_alone(database):
    async with database.writing("test", "") as connection:
        await connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DatabaseUnusable, match="newer rankscope"):
        await database.open()
