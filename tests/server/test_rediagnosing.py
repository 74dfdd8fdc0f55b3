"""Diagnosing a run again: new revisions, and no alarm about what is long past."""

import random
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from rankscope_advisor.notify import notify_consumer
from rankscope_diagnose import service as diagnose_service
from rankscope_guardian.casebook import Casebook
from rankscope_guardian.fleet import Fleet, Machine
from rankscope_guardian.intake import Intake
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_ingest import service as ingest_service
from rankscope_ingest.live.prometheus import service as prometheus_service
from rankscope_schemas.events import FEED_FILE, DiagnosisCompleted, DiagnosisRequested, EvidenceRead
from rankscope_schemas.facts import Observations
from rankscope_store import tables
from tests.server.by_hand import Services
from tests.server.calls import JOB_LOG, KERNEL_LOGS
from tests.webhook import Webhook

pytestmark = pytest.mark.anyio
on_one_backend = pytest.mark.parametrize("urls", ["embedded"], indirect=True)


@pytest.fixture
def services(log, database):
    return Services(log, database)


async def drain_from(first, services, consumers):
    """Each event twice, in any order."""
    after = first.sequence - 1
    while deliveries := await services.deliveries(consumers, after):
        after = deliveries[-1][1].sequence
        for consumer, record in random.Random(after).sample(deliveries * 2, 2 * len(deliveries)):
            await consumer.handle(record)


@pytest.mark.parametrize("facts_per_batch", [5000, 5], ids=["small", "large"])
@on_one_backend
async def test_a_request_makes_one_revision_by_todays_rules_and_keeps_the_old(services, monkeypatch, facts_per_batch):
    monkeypatch.setattr(ingest_service, "_FACTS_PER_BATCH", facts_per_batch)
    feed = {FEED_FILE: b"followed"}
    run_id = await services.submit(JOB_LOG | feed, KERNEL_LOGS, JOB_LOG | feed)
    await services.drain(services.all)
    before = await services.api.run(run_id)
    nodes = await services.rows(tables.api.node_tallies, tables.api.node_blames, tables.advisor.advisor_blames)
    assert all(nodes)

    monkeypatch.setattr(diagnose_service, "RULES_VERSION", "tomorrow's")
    await services.api.rediagnose(run_id, None)
    request = await services.log.last_of(DiagnosisRequested, run_id)
    for consumers in ([one for one in services.all if one.service != "advisor"], services.all):
        assert (await services.api.run(run_id)).status == "pending"
        await drain_from(request, services, consumers)
    after = await services.api.run(run_id)
    assert (after.status, after.revision, after.rules_version) == ("done", 2, "tomorrow's")
    assert after.verdict == before.verdict

    [revisions] = await services.rows(tables.diagnose.diagnoses)
    assert [row.rules_version for row in revisions] == [before.rules_version, "tomorrow's"]
    assert len(await services.log.all_of(DiagnosisCompleted, run_id)) == 2
    assert len(await services.log.all_of(EvidenceRead, run_id)) == 3 + 2  # but for the feed's first
    assert await services.rows(tables.api.node_tallies, tables.api.node_blames, tables.advisor.advisor_blames) == nodes


@on_one_backend
async def test_an_event_that_comes_again_after_an_upgrade_makes_no_revision(services, monkeypatch):
    run_id = await services.submit(JOB_LOG, KERNEL_LOGS)
    await services.drain(services.all)
    monkeypatch.setattr(diagnose_service, "RULES_VERSION", "tomorrow's")
    await services.drain(services.all)  # as after a death before an acknowledgement, or when NATS loses a consumer
    assert len(await services.log.all_of(DiagnosisCompleted, run_id)) == 1


def publish_at(time, publish, event):
    return publish(event.model_copy(update={"time": time}))


def with_no_year(now):
    """The example's job, as if it had lost its GPU twenty minutes ago, or on that date of any year."""
    lost_at = now.astimezone() - timedelta(minutes=20)
    timed_out = f"[E{lost_at + timedelta(minutes=10):%-m%d %H:%M:%S}"
    lines = [line for line in JOB_LOG["slurm-7310.out"].decode().splitlines(True) if "NCCL" in line]
    xid = KERNEL_LOGS["node07/dmesg.txt"].decode().rpartition("2026] ")[2]
    return {
        "slurm-7310.out": "".join(lines).replace("[E512 14:13:19", timed_out).encode(),
        "node07/syslog": f"{lost_at:%b %e %H:%M:%S} node07 kernel: {xid}".encode(),
    }


@pytest.mark.parametrize(("years_old", "is_news"), [(0, True), (1, False)])
@on_one_backend
async def test_a_fault_that_only_todays_readers_find_is_news_only_if_the_run_is(
    services, monkeypatch, years_old, is_news
):
    log, database, now = services.log, services.database, datetime.now(UTC)
    with monkeypatch.context() as then:
        then.setattr(log, "publish", partial(publish_at, now - timedelta(days=365 * years_old), log.publish))
        then.setattr(ingest_service, "observe", lambda *_, **__: Observations())
        run_id = await services.submit(with_no_year(now))
        await services.drain(services.all)
    await services.api.rediagnose(run_id, None)
    await services.drain(services.all)
    record = await log.last_of(DiagnosisCompleted, run_id)
    assert record.event.data["verdict"]["cause"] == "gpu_lost"

    with Webhook() as hook:
        await notify_consumer(log, database, hook.url).handle(record)

    asked = []

    async def ask(self, event):
        asked.append(event)

    monkeypatch.setattr(prometheus_service._Service, "_add_series", ask)
    await prometheus_service.prometheus_consumer(log, hook.url).handle(record)

    casebook = Casebook(log, database, Scheduler.SLURM)
    await Intake(log, log, casebook, Fleet([Machine("node07")]), lambda _: None).take_run_event(record)
    faults = [reason.fault for case in await casebook.read() for reason in case.reasons]
    recent = [fault for fault in faults if now - fault.since < timedelta(seconds=Policy().recent_s)]
    assert (len(hook.posts), len(asked), len(recent)) == (is_news,) * 3
