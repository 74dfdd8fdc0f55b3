"""Any order and any duplication of events gives the same tables. RANKSCOPE_DRILLS=1 tries many more."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sqlalchemy import delete

from rankscope.replaying.replay import projections, replay
from rankscope.server.settings import Storage
from rankscope.server.stores import Stores
from rankscope_api.replay import observations_projection
from rankscope_eventlog.backlog import first_use
from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.log import EventLog
from rankscope_guardian.replay import GuardianReplay
from rankscope_store import tables
from rankscope_store.database import Database
from tests.drills import IS_DRILL
from tests.replay.in_process import rows_of
from tests.replay.shuffling import REQUESTS, Shuffled, records_of
from tests.stored.releases import RELEASES, load_logs, recorded

pytestmark = pytest.mark.parametrize("engine", ["sqlite", "postgres"])

_TIMES = 50 if IS_DRILL else 1
_CHANCE = st.randoms(use_true_random=True)  # whose seed a failure prints


def examples(engine, **by_engine):
    """Nothing shrinks, as each try takes a good part of a second."""
    return settings(
        max_examples=_TIMES * by_engine[engine],
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def stores(request, engine, tmp_path, run):
    """The order is the test's own, so the logs need not be in NATS."""
    stores = Stores.of(Storage(tmp_path / "data"))
    if engine == "postgres":
        stores = replace(stores, database=Database.postgres(request.getfixturevalue("new_database")()))
    run(stores.open())
    yield stores
    run(stores.close())


async def empty(database):
    async with database.writing("test", "") as connection:
        for table in tables.metadata.sorted_tables:
            await connection.execute(delete(table))


def differences(rows, other):
    """By table, the rows that only one has: a diff of whole tables is too long to read."""
    return {
        name: [row for row in rows[name] + other[name] if row not in rows[name] or row not in other[name]]
        for name in rows
        if rows[name] != other[name]
    }


def test_recorded_events_in_any_order(engine, stores, run, monkeypatch):
    runs = recorded(RELEASES[-1])[0]

    async def all_deliveries():
        await load_logs(RELEASES[-1], stores)
        await first_use(stores.log.backend, "ingest-notify", datetime.min.replace(tzinfo=UTC))
        monkeypatch.setattr(stores.log.backend, "settled_up_to", lambda _: stores.log.backend.last_sequence())
        consumers = await projections(stores, GuardianReplay(stores.log, stores.database))
        consumers.append(observations_projection(stores.observations, stores.database))
        records = [*await records_of(stores.log), *await records_of(stores.observations)]
        return [(one, record) for record in records for one in consumers if record.event.type in one.types]

    async def tables_after(deliveries):
        await empty(stores.database)
        for consumer, record in deliveries:
            await consumer.handle(record)
        return await rows_of(stores.database)

    deliveries, in_order = run(all_deliveries()), {}
    # Runs that share a baseline or a node go together. None stands for the events about nodes and baselines.
    groups = [("first", "slower", "pinned", None), ("in blobs", "corrected"), ("revised", "deleted")]
    groups += [("retried", "set aside", "unreadable"), ("holding", "simulated", "pending", None)]

    @examples(engine, sqlite=4, postgres=1)
    @given(st.sampled_from(groups), _CHANCE)
    def check(group, chance):
        names = {run_id: name for name, run_id in runs.items()}
        chosen = [one for one in deliveries if names.get(one[1].event.subject) in group]
        if group not in in_order:
            in_order[group] = run(tables_after(chosen))
        repeated = chosen + chance.choices(chosen, k=len(chosen) // 2)
        chance.shuffle(repeated)
        assert in_order[group]["runs"] and differences(run(tables_after(repeated)), in_order[group]) == {}

    check()


def test_requests_amid_deliveries_in_any_order(engine, stores, run, tmp_path):
    """Which revisions there are depends on what overtakes what. Whatever the log then holds, its tables follow."""
    folders = (tmp_path / str(number) for number in count())

    async def play(requests, chance):
        await empty(stores.database)
        log = EventLog(EmbeddedBackend(next(folders)))
        await log.backend.open()
        try:
            await (shuffled := Shuffled(log, stores.database, chance)).play(requests)
            rows = await rows_of(stores.database)
            assert {row["id"] for row in rows["runs"]} == shuffled.runs.keys()
            assert [run_id for run_id in shuffled.deleted if run_id in str(rows | {"api_ledger": 0, "pins": 0})] == []
            for row in rows["runs"]:
                made = [one["revision"] for one in rows["diagnoses"] if one["run_id"] == row["id"]]
                assert made == list(range(1, row["revision"] + 1))
                assert (row["status"], row["dead_letters"]) == ("done" if shuffled.runs[row["id"]] else "failed", [])
            await empty(stores.database)
            assert (await replay(replace(stores, log=log))).problems == []
            assert differences(await rows_of(stores.database), rows) == {}
        finally:
            await log.backend.close()

    @examples(engine, sqlite=3, postgres=1)
    @given(st.lists(st.sampled_from(REQUESTS), min_size=4, max_size=7), _CHANCE)
    def check(requests, chance):
        run(play(requests, chance))

    check()
