"""Starting, stopping and guarding a server."""

import socket
from contextlib import ExitStack

import pytest

from rankscope.server.settings import Role, Settings, Storage
from tests.server.calls import JOB, Api, problem
from tests.servers import PATIENCE_S, Deployment, Rankscope, free_port, nats_server, postgres_rows


def refusal(folder, *arguments, **settings):
    with Rankscope(folder, *arguments, **settings) as server:
        assert server.child.wait(PATIENCE_S) == 2, server.output
    assert "Traceback" not in server.output
    return server.output


@pytest.mark.quick_on("embedded")
def test_a_restart_keeps_runs_and_finishes_those_that_were_pending(urls, tmp_path):
    with Deployment(tmp_path, **urls) as deployment, Api(deployment.url) as api:
        done = api.diagnosed(JOB, key="once")
        pending = [api.upload(JOB, wait=0).json()["id"] for _ in range(3)]
        for process in deployment.processes:
            process.kill()
    with Deployment(tmp_path, **urls) as deployment, Api(deployment.url) as api:
        assert api.diagnosed(JOB, key="once") == done
        assert {(run["cause"], run["revision"]) for run in map(api.ended, pending)} == {("gpu_lost", 1)}

        with api.following() as stream:
            assert [process.stop() for process in deployment.processes] == [0] * len(deployment.processes)
            assert list(stream) == []  # it ends properly, or the client would raise
        assert not [process.output for process in deployment.processes if "ERROR" in process.output]


@pytest.mark.drill
def test_a_server_waits_for_its_dependencies_and_outlives_them(tmp_path, postgres_url, new_database):
    port = free_port()
    urls = {"nats_url": f"nats://127.0.0.1:{port}", "database_url": f"{postgres_url}/late"}
    with Rankscope(tmp_path, **urls) as server, Api(server.url) as api:
        assert api.get("/healthz").status_code == 200
        assert "NATS" in problem(api.get("/readyz"), 503)
        with nats_server(port):
            server.wait_for(lambda: "Postgres cannot be reached" in server.output)
            new_database("late")
            server.ready()
            postgres_rows(
                f"{postgres_url}/postgres",
                "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = 'late'",
            )
            assert api.diagnosed(JOB)["cause"] == "gpu_lost"
        server.wait_for(lambda: api.get("/readyz").status_code == 503)
        refused = api.upload(JOB)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
        assert server.stop() == 0


@pytest.mark.drill
def test_workers_share_a_host_and_the_api_answers_without_them(tmp_path, nats_url, new_database):
    urls = {"nats_url": nats_url, "database_url": new_database()}
    with Rankscope(tmp_path, "api", **urls) as server, Api(server.ready().url) as api, ExitStack() as stack:
        response = api.upload(JOB, wait=0.1)
        run_id = response.json()["id"]
        assert (response.status_code, response.json()["status"]) == (202, "pending")
        assert "pending" in problem(api.get(f"/api/runs/{run_id}/playbook"), 409)

        roles = ("ingest", "diagnose", "advisor")
        workers = [stack.enter_context(Rankscope(tmp_path, role, port=None, **urls)) for role in roles]
        assert api.ended(run_id)["cause"] == "gpu_lost"
        assert not any("listening" in worker.output for worker in workers)


def test_a_folder_takes_one_server(tmp_path):
    with Rankscope(tmp_path) as first:
        first.ready()
        assert f"another server is using {tmp_path / 'home' / 'rankscope'}" in refusal(tmp_path)


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} on 127.0.0.1 is already in use" in refusal(tmp_path, port=port)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "0.0.0.0"], "set RANKSCOPE_TOKEN, or give --no-auth"),
        (["--nats-url", "nats://127.0.0.1:1", "--database-url", "mysql://127.0.0.1:1"], "postgresql://"),
        (["--data", __file__], "cannot keep data in"),
    ],
)
def test_wrong_settings_are_explained(tmp_path, arguments, words):
    assert words in refusal(tmp_path, *arguments)


def test_who_may_listen_where():
    urls = {"nats_url": "n", "database_url": "d"}
    assert Settings().must_stay_local
    assert Settings(Role.API, storage=Storage(**urls)).must_stay_local
    assert not Settings(token="t").must_stay_local
    assert not Settings(no_auth=True).must_stay_local
    assert (Settings().listening_port, Settings(Role.INGEST, storage=Storage(**urls)).listening_port) == (8000, None)
