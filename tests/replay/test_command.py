"""`rankscope replay` as its user sees it."""

import asyncio
import fcntl
import json
import shutil
import socket

import pytest
from typer.testing import CliRunner

from rankscope.cli import app
from rankscope.replaying.opening import replay_in
from rankscope.replaying.summary import CannotReplay
from rankscope.server.settings import Storage
from tests.servers import PATIENCE_S, Rankscope
from tests.stored.releases import recorded, unpack


def replay(*arguments):
    unset = dict.fromkeys(("RANKSCOPE_NATS_URL", "RANKSCOPE_DATABASE_URL"))
    return CliRunner(env=unset).invoke(app, ["replay", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def closed_port():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        yield taken.getsockname()[1]


def test_missing_blobs_are_named_and_the_rest_is_rebuilt(tmp_path):
    unpack("0.1", tmp_path)
    runs, _ = recorded("0.1")
    (tmp_path / "tables.db").unlink()
    for name in ("in blobs", "first"):  # the one lacks parts of its report, and the other only its upload
        shutil.rmtree(tmp_path / "blobs" / runs[name])
    result = replay("--data", tmp_path, "--format", "json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["runs"], summary["pending_runs"]) == (1, len(runs) - 1, 2)
    assert {problem["subject"] for problem in summary["problems"]} == {runs["in blobs"], runs["first"]}
    assert f"the blob {runs['first']}/" in result.stdout and "replaying " in result.stderr


def test_a_server_whose_tables_are_lost_asks_for_a_replay(tmp_path):
    unpack("0.1", data := tmp_path / "data")
    (data / "tables.db").unlink()
    with Rankscope(tmp_path, "--data", data) as server:
        assert server.child.wait(PATIENCE_S) == 2
        assert "`rankscope replay`" in server.output and "Traceback" not in server.output


def test_what_is_no_data_folder_is_left_as_it_is(tmp_path):
    for folder, reason in {tmp_path / "mistyped": "is not a data folder", tmp_path: "holds no event log"}.items():
        result = replay("--data", folder)
        assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", []) and reason in result.stderr


def test_a_folder_that_a_server_holds_is_refused(tmp_path):
    unpack("0.1", tmp_path)
    with (tmp_path / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        result = replay("--data", tmp_path)
    assert result.exit_code == 2 and "server is using" in result.stderr


def test_one_url_is_not_enough(closed_port):
    result = replay("--nats-url", f"nats://127.0.0.1:{closed_port}")
    assert result.exit_code == 2 and "RANKSCOPE_DATABASE_URL" in result.stderr


def test_it_does_not_wait_for_ever_for_nats(closed_port):
    storage = Storage(None, f"nats://127.0.0.1:{closed_port}", f"postgresql://127.0.0.1:{closed_port}/none")
    with pytest.raises(CannotReplay, match="NATS could not be reached"):
        asyncio.run(replay_in(storage, print, nats_wait_s=0.2))


def test_nor_for_postgres(nats_url, closed_port):
    result = replay("--nats-url", nats_url, "--database-url", f"postgresql://u:s3cret@127.0.0.1:{closed_port}/none")
    assert result.exit_code == 2 and "Postgres cannot be reached" in result.stderr and "s3cret" not in result.stderr
