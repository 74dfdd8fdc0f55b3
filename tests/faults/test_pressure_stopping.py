"""SIGTERM finishes the work in hand."""

import os
import signal
import socket

import psutil
import pytest

from rankscope_ingest.cores import usable_cores
from tests.faults.rigged import BODY, OpenRequest, Rigged, metric
from tests.server.calls import CHATTER, JOB, Api
from tests.servers import PATIENCE_S, eventually

LONG_GRACE = ("--grace", 10 * PATIENCE_S)  # so a server that waits it out fails the test


def is_closed(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) != 0


def read_by(server):
    return [line for line in server.output.splitlines() if '"stage": "ingest"' in line]


def test_work_in_hand_is_finished_and_none_is_taken_until_a_second_signal_hands_it_back(tmp_path):
    with Rigged(tmp_path, *LONG_GRACE) as server, Api(server.ready().url) as api, OpenRequest(server.url) as upload:
        upload.send(BODY[:80])
        eventually(lambda: metric(api, "rankscope_requests_in_hand", kind="uploads"))
        with server.holding_ingest():
            *in_hand, queued = [api.upload(JOB, wait=0).json()["id"] for _ in range(3)]  # ingest takes two at once
            for run_id in in_hand:
                server.wait_until_held(run_id)
            server.child.terminate()
            server.wait_for(lambda: is_closed(api.base_url.port))
        server.wait_for(lambda: len(read_by(server)) == 2)
        received = upload.send(BODY[80:]).answer()
        assert (received.status_code, server.child.wait(PATIENCE_S)) == (202, 0)
        assert len(read_by(server)) == 2 and queued not in "".join(read_by(server))

    with server.holding_ingest(), Rigged(tmp_path, *LONG_GRACE) as server, Api(server.ready().url) as api:
        assert [api.ended(run_id)["cause"] for run_id in in_hand] == ["gpu_lost"] * 2
        server.wait_until_held(queued)
        server.child.terminate()
        server.wait_for(lambda: is_closed(api.base_url.port))
        eventually(lambda: server.child.terminate() or server.child.poll() is not None, "the second signal to tell")
        assert server.child.returncode == 0

    with Rigged(tmp_path, *LONG_GRACE) as server, Api(server.ready().url) as api:
        assert [api.ended(run_id)["status"] for run_id in (queued, received.json()["id"])] == ["done"] * 2
        with api.following() as stream:
            assert (server.stop(), list(stream)) == (0, [])
        assert "ERROR" not in server.output


@pytest.mark.drill
@pytest.mark.skipif(usable_cores() < 2, reason="with one core, ingest starts no workers")
def test_a_signal_to_the_whole_process_group_fails_no_run(tmp_path):
    def workers():
        return [child for child in psutil.Process(server.child.pid).children() if "spawn_main" in str(child.cmdline())]

    with Rigged(tmp_path, *LONG_GRACE) as server, Api(server.ready().url) as api:
        chatter = {f"{number}.txt": CHATTER["notes.txt"] * 600_000 for number in range(4)}
        run_id = api.upload(JOB | chatter, wait=0).json()["id"]
        server.wait_for(workers)
        os.killpg(server.child.pid, signal.SIGTERM)
        assert server.child.wait(PATIENCE_S) == 0
        assert run_id in "".join(read_by(server)) and "ERROR" not in server.output
    with Rigged(tmp_path) as server, Api(server.ready().url) as api:
        run = api.ended(run_id)
        assert (run["cause"], [one for one in run["inputs"] if one["state"] == "failed"]) == ("gpu_lost", [])
