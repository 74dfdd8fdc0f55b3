"""The manual's steps for a backup and a restore, as it gives them."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from rankscope.server.settings import Storage
from rankscope_eventlog.backend import EVENTS, OBSERVATIONS
from rankscope_eventlog.jetstream_blobs import BLOB_STREAM
from tests.replay.in_process import opened, serving
from tests.server.calls import CHATTER, JOB_LOG, KERNEL_LOGS
from tests.servers import Nats, NatsCluster, Postgres

BACK_UP_FOLDER = """\
mkdir -m 700 "$BACKUP" "$BACKUP/nodes"
for log in events.db nodes/events.db; do
  sqlite3 "$DATA/$log" ".timeout 30000" "VACUUM INTO '$BACKUP/$log'"
done
cp -R "$DATA/blobs" "$BACKUP"
"""
RESTORE_FOLDER = """\
cp -a "$BACKUP" "$DATA"
rankscope replay --data "$DATA"
"""
DUMP_TABLES = 'pg_dump -Fc -f "$BACKUP/tables.dump" "$RANKSCOPE_DATABASE_URL"'
COPY_NATS = 'tar -C "$STORE" -czf "$BACKUP/nats.tgz" jetstream'
RESTORE_NATS = 'rm -rf "$STORE/jetstream" && tar -C "$STORE" -xzf "$BACKUP/nats.tgz"'
RESTORE_TABLES = 'pg_restore --no-owner -d "$RANKSCOPE_DATABASE_URL" "$BACKUP/tables.dump"'
LIST_DELETED = "SELECT run_id FROM api_ledger WHERE type = 'run.deleted'"


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


async def sh(steps, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RANKSCOPE_")}
    environment |= {name: str(value) for name, value in variables.items()} | {"PYTHON": sys.executable}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    script = f'rankscope() {{ "$PYTHON" -m rankscope "$@"; }}\n{steps}'
    done = await asyncio.to_thread(
        subprocess.run, ["sh", "-ec", script], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_manual_gives_these_steps():
    manual = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    steps = BACK_UP_FOLDER, RESTORE_FOLDER, DUMP_TABLES, COPY_NATS, RESTORE_NATS, RESTORE_TABLES, LIST_DELETED
    assert [step for step in steps if step not in manual] == []


async def before_the_backup(server):
    runs = {name: await server.upload(JOB_LOG) for name in ("kept", "deleted before", "deleted after")}
    await server.ask("DELETE", f"/api/runs/{runs['deleted before']}")
    return runs


async def leave_work(server, runs):
    await server.stop("ingest")
    await server.upload(KERNEL_LOGS, to=runs["kept"])


async def after_the_backup(server, runs):
    await server.ask("DELETE", f"/api/runs/{runs['deleted after']}")
    await server.upload(CHATTER)


async def check_restored(storage, runs):
    async with opened(storage) as stores, serving(stores) as server:
        await server.settle()
        listed = {run["id"]: run for run in (await server.http.get("/api/runs")).json()["items"]}
        assert listed.keys() == {runs["kept"], runs["deleted after"]}  # the one that the manual says to delete again
        assert [listed[runs["kept"]][key] for key in ("status", "revision", "cause")] == ["done", 2, "gpu_lost"]


@needs("sqlite3")
@pytest.mark.anyio
@pytest.mark.drill
async def test_a_data_folder_beside_its_running_server(tmp_path):
    places = {"DATA": (data := tmp_path / "the data"), "BACKUP": tmp_path / "the backup"}
    async with opened(Storage(data)) as stores, serving(stores) as server:
        runs = await before_the_backup(server)
        await leave_work(server, runs)
        await sh(BACK_UP_FOLDER, **places)
        await after_the_backup(server, runs)
    deleted = await sh(f'sqlite3 "$DATA/tables.db" "{LIST_DELETED}"', **places)
    assert set(deleted.split()) == {runs["deleted before"], runs["deleted after"]}
    shutil.rmtree(data)
    assert "2 runs (1 pending) and 0 open holds. Left out as deleted: 1 run." in await sh(RESTORE_FOLDER, **places)
    await check_restored(Storage(data), runs)


@needs("pg_dump", "pg_restore")
@pytest.mark.anyio
@pytest.mark.parametrize("kind", [Nats, pytest.param(NatsCluster, marks=pytest.mark.drill)])
async def test_nats_and_postgres(tmp_path, kind):
    with ExitStack() as stack:
        # Not the shared Postgres, which may be a container's, and newer than this machine's pg_dump.
        nats, postgres = [await asyncio.to_thread(stack.enter_context, server()) for server in (kind, Postgres)]
        old, new = [await asyncio.to_thread(postgres.new_database, name) for name in ("old", "new")]

        async def with_nats_stopped(step):
            for node in (nodes := getattr(nats, "nodes", [nats])):
                node.stop()
            for node in nodes:
                (backup := tmp_path / str(node.port)).mkdir(exist_ok=True)
                await sh(step, STORE=node.folder, BACKUP=backup)
                node.start()
            if kind is NatsCluster:
                await asyncio.to_thread(nats.wait_until_whole, EVENTS.name, OBSERVATIONS.name, BLOB_STREAM)

        async with opened(Storage(None, nats.url, old)) as stores, serving(stores) as server:
            runs = await before_the_backup(server)
            await sh(DUMP_TABLES, BACKUP=tmp_path, RANKSCOPE_DATABASE_URL=old)
            await leave_work(server, runs)
        await with_nats_stopped(COPY_NATS)
        async with opened(Storage(None, nats.url, old)) as stores, serving(stores) as server:
            await server.settle()
            await after_the_backup(server, runs)

        await with_nats_stopped(RESTORE_NATS)
        urls = {"RANKSCOPE_NATS_URL": nats.url, "RANKSCOPE_DATABASE_URL": new}
        assert "2 runs (1 pending)" in await sh(f"{RESTORE_TABLES}\nrankscope replay", BACKUP=tmp_path, **urls)
        await check_restored(Storage(None, nats.url, new), runs)
