"""The database, when Postgres is killed, frozen or full: each is an outage, and none is taken for a bug."""

import asyncio
import errno
from contextlib import asynccontextmanager

import pytest
from sqlalchemy import text

from rankscope_eventlog.consumer import patiently
from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_store.database import Database
from rankscope_store.errors import DatabaseUnavailable
from tests.servers import PATIENCE_S, Postgres

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as postgres:
        yield postgres


@asynccontextmanager
async def opened(database):
    try:
        async with asyncio.timeout(PATIENCE_S):
            await patiently(database.open)
            yield database
    finally:
        await database.close()


def on(postgres, **options):
    return opened(Database.postgres(f"{postgres.url}/postgres", **options))


async def write(database, statement="SELECT 1", run_id="a"):
    async with database.writing("test", run_id) as connection:
        await connection.execute(text(statement))


async def test_connections_that_die_at_any_moment_give_only_outages(postgres):
    end_the_others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
    errors = []

    async def keep_writing(run_id):
        while len(errors) < 40:
            try:
                await write(database, end_the_others + " AND datname = 'postgres'", run_id)
            except Exception as error:
                errors.append(error)

    async with on(postgres) as database:
        await asyncio.gather(*map(keep_writing, "abcd"))
        assert [error for error in errors if not isinstance(error, OSError)] == []
        await patiently(lambda: write(database))


async def test_a_farewell_that_arrives_before_the_socket_closes_is_an_outage(postgres):
    fields = b"SFATAL\0C57P01\0Mterminating connection due to administrator command\0\0"

    async def use_after_the_farewell():
        async with database.writing("test", "a") as connection:
            driver = (await connection.get_raw_connection()).driver_connection
            driver._protocol.data_received(b"E" + (4 + len(fields)).to_bytes(4) + fields)
            await connection.execute(text("SELECT 1"))

    async with on(postgres) as database:
        with pytest.raises(DatabaseUnavailable):
            await use_after_the_farewell()
        await patiently(lambda: write(database))


async def test_a_kill_undoes_the_open_transaction_and_keeps_the_committed(postgres):
    async def insert_while_killed():
        async with database.writing("test", "a") as connection:
            await connection.execute(text("INSERT INTO kept VALUES (2)"))
            postgres.kill()

    async with on(postgres) as database:
        await write(database, "CREATE TABLE kept AS SELECT 1 AS number")
        with pytest.raises(OSError):
            await insert_while_killed()
        await asyncio.to_thread(postgres.start)
        async with database.reading() as connection:
            assert list(await connection.scalars(text("SELECT number FROM kept"))) == [1]


@pytest.mark.parametrize("when", [pytest.param("idle", marks=pytest.mark.drill), "in a transaction", "given up on"])
async def test_a_frozen_server_is_an_outage_that_ends(postgres, when):
    async def use_while_frozen():
        if when == "in a transaction":
            async with database.writing("test", "a") as connection:
                with postgres.frozen():
                    await connection.execute(text("SELECT 1"))
        with postgres.frozen():
            async with asyncio.timeout(0.01 if when == "given up on" else None):
                await database.ping()

    async with on(postgres, patience_s=0.3) as database:
        with pytest.raises(TimeoutError if when == "given up on" else DatabaseUnavailable):
            await use_while_frozen()
        await patiently(database.ping)


async def test_a_long_statement_on_a_server_that_answers_is_left_alone(postgres):
    async with on(postgres, patience_s=PATIENCE_S) as database, database.reading() as connection:
        statement = asyncio.create_task(connection.scalar(text("SELECT 1 FROM pg_sleep(0.5)")))
        await database._lifeline.cut_dead_connections()
        assert await statement == 1


async def test_a_silent_holder_loses_its_lock(postgres, monkeypatch):
    async def hold_until_another_has_it():
        async with database.writing("test", "a"):
            await patiently(lambda: write(database))

    async with on(postgres) as database:
        monkeypatch.setattr("rankscope_store.database._IDLE_LOCK_HOLDER", "300ms")
        with pytest.raises(DatabaseUnavailable):
            await hold_until_another_has_it()


async def test_a_full_postgres_says_so(postgres):
    async with on(postgres) as database:
        with pytest.raises(DatabaseUnavailable, match="no room") as refusal:
            await write(database, "DO $$ BEGIN RAISE disk_full; END $$")
    assert refusal.value.errno == errno.ENOSPC


async def test_full_sqlite_files_say_so(tmp_path):
    async def overfill():
        async with database.writing("test", "a") as connection:
            await connection.execute(text("PRAGMA max_page_count = 1"))
            await connection.execute(text("CREATE TABLE large AS SELECT zeroblob(1000000)"))

    async with opened(Database.sqlite(tmp_path / "tables.db")) as database, opened(EmbeddedBackend(tmp_path)) as log:
        await log.run("PRAGMA max_page_count = 1")
        for overfilling in (overfill(), log.append("id", "run.submitted", "a", bytes(10**6))):
            with pytest.raises(OSError, match="no room") as refusal:
                await overfilling
            assert refusal.value.errno == errno.ENOSPC
