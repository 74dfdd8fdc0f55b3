"""With NATS or Postgres killed or frozen, requests get 503, and afterwards everything goes on by itself."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from tests.drills import further
from tests.faults.rigged import OpenRequest, Rigged, metric
from tests.server.calls import CHATTER, JOB, Api, problem
from tests.servers import Nats, Postgres, eventually


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Every role in one process, and a worker beside it."""
    folder = tmp_path_factory.mktemp("outages")
    with ExitStack() as stack:
        nats, postgres = stack.enter_context(Nats()), stack.enter_context(Postgres())
        urls = ["--nats-url", nats.url, "--database-url", postgres.new_database()]
        servers = [
            stack.enter_context(Rigged(folder, *role, *urls, RANKSCOPE_TOKEN="t0k")) for role in ([], ["ingest"])
        ]
        bearer = {"Authorization": "Bearer t0k"}
        api, worker = (stack.enter_context(Api(server.ready().url, headers=bearer)) for server in servers)
        yield SimpleNamespace(nats=nats, postgres=postgres, server=servers[0], api=api, worker=worker)


@contextmanager
def killed(daemon):
    daemon.kill()
    try:
        yield
    finally:
        daemon.start()


def frozen(daemon):
    return daemon.frozen()


def unavailable(response):
    assert response.headers["retry-after"] == "5"
    return problem(response, 503)


def recover(site):
    for client in (site.api, site.worker):
        eventually(lambda client=client: client.get("/readyz").is_success, "the server to recover")


def test_a_worker_wants_the_token_for_its_metrics(site):
    problem(site.worker.get("/metrics", headers={"Authorization": ""}), 401)
    assert metric(site.worker, "rankscope_ready") == 1


@pytest.mark.parametrize("down", [killed, further(frozen)])
@pytest.mark.parametrize("dependency", ["nats", "postgres"])
def test_an_outage_gets_503_and_passes(site, dependency, down):
    api, worker = site.api, site.worker
    with ExitStack() as outage:
        with site.server.holding_ingest():
            in_hand = api.upload(JOB, wait=0).json()["id"]
            site.server.wait_until_held(in_hand)
            outage.enter_context(down(getattr(site, dependency)))
        # More than there are connections to the database, and places for uploads.
        requests = [lambda: api.upload(CHATTER)] * 20 + [lambda: api.get("/readyz"), lambda: worker.get("/readyz")]
        requests += [lambda: api.get("/api/runs" if dependency == "postgres" else f"/api/runs/{in_hand}/events")]
        with ThreadPoolExecutor(len(requests) + 2) as pool:
            ready = [pool.submit(metric, client, "rankscope_ready") for client in (api, worker)]
            for answer in [pool.submit(request) for request in requests]:
                assert unavailable(answer.result())
            assert [one.result() for one in ready] == [0, 0]
        assert api.get("/healthz").status_code == worker.get("/healthz").status_code == 200
        assert dependency == "postgres" or api.get("/api/runs").status_code == 200
    recover(site)
    assert api.diagnosed(JOB)["cause"] == api.ended(in_hand)["cause"] == "gpu_lost"
    assert metric(api, "rankscope_requests_in_hand", kind="uploads") == 0
    assert "Traceback" not in site.server.output


def test_a_503_after_the_event_was_written_names_the_key_that_makes_it_safe_to_repeat(site):
    api, before = site.api, site.api.listed(limit=1000)
    with ThreadPoolExecutor() as pool, ExitStack() as outage:
        with site.server.lever("hold run.submitted"):
            known = set(site.server.folder.glob("held *"))
            answer = pool.submit(api.upload, JOB)
            eventually(lambda: set(site.server.folder.glob("held *")) - known)
            outage.enter_context(killed(site.postgres))
        refused = answer.result()
    assert "Idempotency-Key" in unavailable(refused)
    recover(site)
    run_id = refused.json()["id"]
    eventually(lambda: api.get(f"/api/runs/{run_id}").is_success, "the run that the log had")
    run = api.diagnosed(JOB, key=refused.headers["idempotency-key"])
    assert (run["id"], run["revision"], api.listed(limit=1000)) == (run_id, 1, [run_id, *before])


@pytest.mark.drill
def test_a_stop_does_not_wait_for_a_frozen_database(site, tmp_path):
    urls = ["--nats-url", site.nats.url, "--database-url", f"{site.postgres.url}/rankscope"]
    with Rigged(tmp_path, "api", "--grace", 0, *urls) as server, Api(server.ready().url) as api:
        with site.postgres.frozen(), OpenRequest(server.url, "/api/runs", "GET") as request:
            assert api.get("/healthz").is_success
            assert server.stop() == 0
            assert unavailable(request.answer())
        recover(site)
