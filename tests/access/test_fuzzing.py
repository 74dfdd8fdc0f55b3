"""No request gets a 500: Schemathesis on the API, and Hypothesis on the pages. RANKSCOPE_DRILLS=1 asks more."""

import json
import os
import random
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rankscope_report.pages.nodes import FleetQuery
from tests.access.awkward import NOT_UTF8, TEXTS, escaped, spoilt, valid_bodies, with_awkward_queries
from tests.access.callers import route_table
from tests.drills import IS_DRILL
from tests.server.calls import BROKEN, CHATTER, JOB, Api
from tests.servers import PATIENCE_S, Rankscope, nats_server
from tests.viewing import BROWSER

CONFORMANCE = ("status_code", "content_type", "response_headers", "response_schema")
CONFIG = f"""
seed = 1
max-redirects = 0
max-stream-events = 1
request-timeout = {PATIENCE_S}
suppress-health-check = ["all"]
cache.enabled = false
generation = {{ database = "none", no-shrink = true, max-examples = {40 if IS_DRILL else 5} }}
"""


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def server(request, tmp_path_factory):
    """Its own, since it is left full of nonsense."""
    with ExitStack() as stack:
        urls = {}
        if request.param == "cluster":
            database_url = request.getfixturevalue("new_database")()
            urls = {"nats_url": stack.enter_context(nats_server()), "database_url": database_url}
        yield stack.enter_context(Rankscope(tmp_path_factory.mktemp("fuzzed"), **urls)).ready()


@pytest.fixture(scope="module")
def known(server):
    with Api(server.url) as api:
        runs = [api.simulated("healthy", "w", "a", gpus=8)["id"], api.diagnosed(JOB, key="b", workload="w")["id"]]
        failed = api.upload(BROKEN, key="c").json()["id"]
        spare = [api.diagnosed(CHATTER, key="d")["id"]]
    return {"url": server.url, "runs": runs, "failed": failed, "spare": spare}


@pytest.mark.drill
def test_no_page_fails_whatever_its_path_and_query(server, known):
    anything = st.sampled_from(TEXTS + NOT_UTF8) | st.text(max_size=20) | st.binary(max_size=8) | st.integers().map(str)
    ids = st.sampled_from([*known["runs"], known["failed"]])
    in_path = {"id": ids, "workload": st.just("w"), "name": st.just("node07")}
    number, flag = st.integers(0, 2000).map(str), st.sampled_from(["true", "false"])
    history = {"gpus": st.just("8"), "simulated": flag, "assume": st.just("weak"), "limit": number}
    queries = {
        "/": dict.fromkeys(("workload", "cause", "host", "job_id", "since", "cursor"), st.just("w")),
        "/runs/{id}/file": {"name": st.sampled_from(list(JOB)), "line": number, "start": number},
        "/compare": {"runs": st.lists(ids, max_size=3).map(",".join)},
        "/nodes": dict.fromkeys(FleetQuery.model_fields, flag),
        "/workloads": history | {"name": st.just("w")},
        "/workloads/{workload}": history,
        "/sign-in": {"next": st.just("nodes")},
    }
    pages = [path for method, path in route_table() if method == "GET" and not path.startswith("/api/")]
    assert set(queries) < set(pages)
    found = set()

    @settings(
        max_examples=150 if IS_DRILL else 10,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(data=st.data())
    def ask(page, data):
        def filled(parameter):
            return escaped(data.draw(in_path.get(parameter[1], st.nothing()) | anything))

        optional = {name: likely | anything for name, likely in queries.get(page, {"v": st.nothing()}).items()}
        query = urlencode(data.draw(st.fixed_dictionaries({}, optional=optional)))
        response = api.get(f"{server.url}{re.sub('{(.*?)}', filled, page)}?{query}", headers=BROWSER)
        assert response.status_code < 500, server.output[-3000:]
        if response.is_success:
            found.add(page)

    with Api(server.url) as api:
        for page in pages:
            ask(page)
    assert {"/", "/runs/{id}", "/compare", "/nodes", "/nodes/{name}", "/workloads/{workload}"} < found


@pytest.mark.quick_on("cluster")
def test_one_awkward_value_in_a_valid_request_fails_nothing(server, known):
    def send(method, address, body):
        return api.request(method, server.url + address, content=body, headers={"Content-Type": "application/json"})

    with Api(server.url) as api:
        run_id = api.simulated("healthy", "w", gpus=2)["id"]
        requests = list(with_awkward_queries(api.get("/openapi.json").json()["paths"], known["runs"][0]))
        for method, address, body in valid_bodies(run_id, PATIENCE_S):
            assert send(method, address, json.dumps(body)).raise_for_status()
            requests += [(method, address, one) for one in spoilt(body)]
        pins = [request for request in requests if request[0] == "PUT"]  # few, and cheap
        chosen = requests if IS_DRILL else pins + random.Random(1).sample(requests, 60)
        assert [request for request in chosen if send(*request).is_server_error] == []


@pytest.mark.quick_on("cluster")
def test_the_api_never_fails_and_answers_as_its_document_says(server, known, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    checks = ",".join(["not_a_server_error", *(f"{part}_conformance" for part in CONFORMANCE)])
    phases = "coverage,fuzzing,stateful" if IS_DRILL else "fuzzing"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    environment = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    environment |= {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzz_hooks.py")), "PYTHONHASHSEED": "0"}
    environment["FUZZ_KNOWN"] = json.dumps(known)
    command += ["--checks", checks, "--phases", phases]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in server.output

    answers = [line.split(" ", 1) for line in (tmp_path / "answers.txt").read_text().splitlines()]
    with Api(server.url) as api:
        paths = api.get("/openapi.json").json()["paths"]
    assert {route for _, route in answers} == {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    succeeded = {route for status, route in answers if status.startswith("2")}
    assert {"GET /api/runs/{id}", "GET /api/runs/{id}/deltas", "GET /api/nodes/{name}", "GET /api/events"} < succeeded
