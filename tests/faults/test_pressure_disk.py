"""A full disk refuses new runs and keeps the old."""

import errno
import os
import random
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.faults.rigged import OpenRequest, Rigged
from tests.server.calls import JOB, Api, problem
from tests.servers import Nats, Process, eventually


@contextmanager
def small_disks(folder, *names):
    """Gives the command that runs a program beside them, and where this process finds `folder` with them in it."""
    if os.geteuid() or subprocess.run(["unshare", "-m", "mount", "-t", "tmpfs", "tmpfs", folder]).returncode:
        pytest.skip("needs the right to mount, in a namespace of its own")
    mounts = "".join(f"mkdir {name}; mount -t tmpfs -o size=32m tmpfs {name}; " for name in names)
    command = ["unshare", "-m", "sh", "-ec", f"{mounts}echo mounted; exec sleep 3600"]
    with Process(command, folder / "mounts.log", cwd=folder) as holder:
        holder.wait_for(lambda: "mounted" in holder.output)
        yield ["nsenter", "-m", "-t", str(holder.child.pid)], Path(f"/proc/{holder.child.pid}/root{folder}")


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(1 << 16))
    assert full.value.errno == errno.ENOSPC


def job_with(size_bytes):
    return JOB | {"weights.bin": random.Random(0).randbytes(size_bytes)}


def no_room(response):
    assert response.headers["retry-after"] == "60"
    return problem(response, 507)


def upload_until_full(server, api, size_bytes):
    """No run ends meanwhile, so all of them have yet to find room for their results."""
    accepted = []
    with server.holding_ingest():
        while (response := api.upload(job_with(size_bytes), wait=0)).status_code == 202:
            accepted.append(response.json()["id"])
            assert len(accepted) < 50
    assert "full" in no_room(response) and len(accepted) > 1
    assert {api.ended(run_id)["cause"] for run_id in accepted} == {"gpu_lost"}
    return accepted


def wait_until_taken(api, files):
    eventually(lambda: api.upload(files).status_code == 200, "room for a run")


def test_a_folder_on_a_disk_that_fills(tmp_path):
    with small_disks(tmp_path, "data", "tmp") as (inside, seen):

        def serving():
            return Rigged(tmp_path, "--data", tmp_path / "data", inside=inside, TMPDIR=str(tmp_path / "tmp"))

        with serving() as server, Api(server.ready().url) as api:
            with OpenRequest(server.url, size_bytes=10**9) as unread:
                assert "MB are free" in no_room(unread.answer())
            fill(seen / "tmp")
            assert "$TMPDIR" in no_room(api.upload(JOB))
            (seen / "tmp" / "filler").unlink()

            first, second, third, *_ = upload_until_full(server, api, 2 << 20)
            report = api.get(f"/api/runs/{third}").json()
            fill(seen / "data")
            assert "full" in no_room(api.upload(JOB))
            assert api.get(f"/api/runs/{third}").json() == report
            assert api.delete(f"/api/runs/{first}").status_code == 204
            (seen / "data" / "filler").unlink()
            eventually((seen / "data" / "spare").exists)
            assert server.stop() == 0

        fill(seen / "data")
        with serving() as server, Api(server.ready().url) as api:
            assert api.get(f"/api/runs/{third}").json() == report
            assert api.get(f"/runs/{third}").status_code == 200
            assert "full" in no_room(api.upload(JOB))
            assert api.delete(f"/api/runs/{second}").status_code == 204
            (seen / "data" / "filler").unlink()
            wait_until_taken(api, job_with(2 << 20))


@pytest.mark.drill
def test_nats_at_the_limit_of_its_store(tmp_path, new_database):
    with Nats(config="jetstream { max_file_store: 10MB }") as nats:
        urls = ["--nats-url", nats.url, "--database-url", new_database()]
        with Rigged(tmp_path, *urls) as server, Api(server.ready().url) as api:
            kept, *others = upload_until_full(server, api, 400_000)
            eventually(lambda: api.upload(JOB).status_code == 507, "the store to be full")
            server.wait_for(lambda: "the store is full" in server.output)
            assert "full" in no_room(api.upload(JOB))
            assert api.get(f"/api/runs/{kept}").json()["cause"] == "gpu_lost"
            assert [api.delete(f"/api/runs/{run_id}").status_code for run_id in others[:8]] == [204] * 8
            wait_until_taken(api, job_with(400_000))
