"""Node history and the advisor's memory, given their events by hand."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, insert

from rankscope_api import fleet
from rankscope_api.projection import project_observation
from rankscope_catalog.involvement import RunOnNodes
from rankscope_schemas.events import Event, NodeObserved, Record, RunDeleted, VerdictCorrected
from rankscope_schemas.node_history import Blame
from rankscope_schemas.nodes import Fault, Gpu
from rankscope_schemas.report import Culprit
from rankscope_store import node_records, tables
from tests.server.by_hand import Services
from tests.server.calls import CHATTER, lost_gpu

pytestmark = pytest.mark.anyio

NOW = datetime(2026, 6, 1, tzinfo=UTC)
PROJECTED = [tables.api.node_runs, tables.api.node_tallies, tables.api.node_blames, tables.advisor.advisor_blames]


@pytest.fixture
def services(log, database):
    return Services(log, database)


async def node(database, name, now=NOW):
    async with database.reading() as connection:
        return await fleet.find_node(connection, name, now, 20)


async def listed(database, **filters):
    async with database.reading() as connection:
        return [one.name for one in await fleet.list_nodes(connection, NOW, 50, **filters)]


async def test_blame_follows_corrections_revisions_and_deletions_in_any_order(services):
    first, twin, cleared, moved, deleted, last = [
        await services.submit(lost_gpu(day)) for day in (11, 11, 12, 13, 14, 15)
    ]
    await services.drain(services.all)
    for run_id, culprits in ((cleared, [Culprit(host="node09")]), (cleared, []), (moved, [Culprit(host="node06")])):
        await services.api.correct(VerdictCorrected(run_id=run_id, culprits=culprits), None)
    await services.add(cleared, CHATTER)
    await services.api.delete(deleted)
    await services.all[3].handle(await services.log.last_of(RunDeleted, deleted))  # as the consumer loop does
    await services.drain(services.all)

    bad, other = await node(services.database, "node07"), await node(services.database, "node06")
    assert (bad.runs, bad.blamed, bad.recent_failures, bad.repeat_offender) == (5, 3, 2, True)
    assert [(device.gpu, device.run_ids) for device in bad.repeat_devices] == [(2, [last, min(first, twin)])]
    assert [(blame.run_id, blame.by_operator) for blame in other.blames] == [(moved, True)]
    assert await listed(services.database) == ["node06", "node07"]
    assert await listed(services.database, repeat_offender=True) == ["node07"]
    assert (await services.api.run(cleared)).revision == 2

    settled = await services.rows(*PROJECTED)
    assert settled[2] == settled[3]
    async with services.database.writing("test", "") as connection:
        for table in (*PROJECTED, tables.api.api_ledger, tables.api.runs, tables.advisor.advisor_ledger):
            await connection.execute(delete(table))
    chance = random.Random(0)
    await services.drain([services.all[0], services.all[3]], lambda due: chance.sample(due * 2, 2 * len(due)))
    assert await services.rows(*PROJECTED) == settled


async def test_the_advisor_uses_earlier_runs_that_the_api_has_not_seen(services):
    workers = services.all[1:]
    first, overruled, later = [await services.submit(lost_gpu(day)) for day in (11, 12, 20)]
    await services.drain(workers)
    await services.log.emit("api", "correction", VerdictCorrected(run_id=overruled))
    this = await services.submit(lost_gpu(13))
    await services.drain(workers, lambda due: [one for one in due if one[1].event.subject == this])
    assert await listed(services.database) == []

    await services.drain(services.all)
    report = await services.api.report(await services.api.run(this))
    assert [(failure.run_id, failure.devices[0].gpu) for failure in report.earlier_failures] == [(first, 2)]
    assert first in report.playbook[0].title
    assert later not in str(report)


async def test_large_runs_that_race_leave_the_right_sums(database):
    hosts, chance = [f"gpu{number}" for number in range(2048)], random.Random(0)

    async def put(run_id, day):
        run = day and RunOnNodes(NOW + timedelta(days=day), chance.sample(hosts, len(hosts)), [])
        async with database.writing("api", run_id) as connection:
            await node_records.replace_run(database, connection, run_id, run)

    await asyncio.gather(put("a", 1), put("b", 9), put("c", 8))
    await asyncio.gather(put("b", None), put("c", 2), put("d", 3))
    async with database.reading() as connection:
        assert await node_records.tallies(connection) == dict.fromkeys(hosts, (3, 0, NOW + timedelta(days=3), None))


async def observe(log, database, name, sequence, seconds_ago, state, **more):
    at = NOW - timedelta(seconds=seconds_ago)
    data = NodeObserved(node=name, observed_at=at, valid_until=at + timedelta(minutes=1), state=state, **more)
    event = Event(id="id", source="test", type=data.TYPE, subject=data.subject, data=data.model_dump(mode="json"))
    await project_observation(log, database, Record(sequence=sequence, event=event))


async def hold(database, name, dry_run=False, released_at=None):
    row = {"id": f"{name}{released_at}", "node": name, "scheduler": "slurm", "held_at": NOW, "reasons": []}
    async with database.writing("guardian", name) as connection:
        row |= {"dry_run": dry_run, "summary": "GPU 1 is hot", "released_at": released_at}
        await connection.execute(insert(tables.guardian.holds), row)


async def test_a_state_comes_from_holds_and_the_latest_scrape(log, database):
    fault = Fault(kind="heat", summary="GPU 1 is at 95 C", since=NOW, needs="time", gpu=1)
    await observe(log, database, "hot.east", 1, 5, "degraded", faults=[fault], gpus=[Gpu(index=1)])
    await observe(log, database, "hot.east", 2, 20, "healthy")
    await observe(log, database, "silent", 3, 61, "healthy")
    await observe(log, database, "a/b\0", 4, 0, "unknown", error="refused\0")
    await observe(log, database, "drained.east", 5, 0, "healthy")
    for name, options in (("hot", {"dry_run": True}), ("drained", {}), ("back", {"released_at": NOW})):
        await hold(database, name, **options)

    assert await listed(database, state="held") == ["drained"]
    assert await listed(database, state="unknown") == ["a/b\ufffd", "back", "silent"]
    hot, back = await node(database, "hot.east"), await node(database, "back")
    assert (hot.name, hot.aliases, hot.state, len(hot.gpus)) == ("hot", ["hot.east"], "degraded", 1)
    assert hot.reason == "GPU 1 is at 95 C. The guardian would hold it, and only reports: GPU 1 is hot."
    assert (back.hold, len(back.holds)) == (None, 1)
    assert (await node(database, "a/b\0")).reason == "refused\0."
    assert (await node(database, "hot", NOW + timedelta(minutes=1))).state == "unknown"

    await observe(log, database, "hot.west", 6, 0, "healthy")
    assert [(await node(database, name)).state for name in ("hot", "hot.west")] == ["unknown", "healthy"]
    await observe(log, database, "twin.east", 7, 0, "healthy")
    assert (await node(database, "twin")).name == "twin.east"
    await observe(log, database, "twin.west", 8, 0, "healthy")
    with pytest.raises(fleet.AmbiguousName, match=r"twin\.east and twin\.west"):
        await node(database, "twin")
    assert await node(database, "twin.north") is None


async def test_the_reason_has_the_guardians_account_and_tells_nothing_twice(log, database):
    fault = Fault(kind="heat", summary="GPU 1 is hot", since=NOW, needs="time", gpu=1)
    await observe(log, database, "refused", 1, 0, "degraded", faults=[fault])
    await observe(log, database, "blind", 2, 0, "unknown", error="it timed out")
    await hold(database, "blind")
    accounts = {"refused.east": "GPU 1 is hot. Not drained.", "blind": "It waits.", "unscraped": "Left alone."}
    async with database.writing("guardian", "cases") as connection:
        row = {"scheduler": "slurm", "is_open": True, "is_taking": False, "case": {}}
        rows = [row | {"node": name, "account": account} for name, account in accounts.items()]
        await connection.execute(insert(tables.guardian.guardian_cases), rows)

    assert await listed(database) == ["blind", "refused.east", "unscraped"]
    assert [(await node(database, name)).reason for name in accounts] == [
        "GPU 1 is hot. Not drained.",
        "It waits. It timed out.",
        "No collector scrapes it. Left alone.",
    ]


async def test_a_month_of_work_under_any_name_clears_a_repeat_offender(database):
    async def put(run_id, name, day, blamed=False):
        at = NOW + timedelta(days=day)
        blames = [Blame(run_id=run_id, node=name, at=at, dated=True, cause=None, summary="")] * blamed
        async with database.writing("api", run_id) as connection:
            await node_records.replace_run(database, connection, run_id, RunOnNodes(at, [name], blames))
        return (await node(database, "gpu1")).recent_failures

    assert [await put("a", "gpu1", 0, blamed=True), await put("b", "gpu1", 9, blamed=True)] == [1, 2]
    assert [await put("c", "gpu1", day) for day in (30, 31, 40, 10)] == [2, 1, 0, 2]
    assert [await put("d", "gpu1.east", 9, blamed=True), await put("e", "gpu1.east", 20, blamed=True)] == [2, 3]
    assert await listed(database, repeat_offender=True) == ["gpu1.east"]
    assert await put("f", "gpu1.east", 45) == 1
    assert await listed(database, repeat_offender=True) == []
