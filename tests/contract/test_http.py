"""Each promised route, parameter and header, on a running server."""

import re
import uuid

import pytest

from tests.contract.promised import DELTAS, PAGES, ROUTES, RUN, missing_keys
from tests.contract.surface import operations
from tests.server.calls import CHATTER, JOB_LOG, KERNEL_LOGS, Api, problem
from tests.servers import PATIENCE_S, Rankscope


def got(api, path, **query):
    return api.get(path, params=query).raise_for_status().json()


def test_openapi_has_every_route_with_its_parameters(server_url):
    offered = operations(server_url)
    assert [route for route in ROUTES if route not in offered] == []
    for route, names in ROUTES.items():
        assert set(names.lower().split()) <= {one["name"].lower() for one in offered[route].get("parameters", ())}, (
            route
        )


def test_a_run_has_the_reports_keys_and_its_own(api, history):
    run = got(api, f"/api/runs/{history.lost['id']}")
    assert missing_keys(run, RUN) == []
    assert (run["name"], run["workload"], run["labels"]) == ("lost", history.training, {"team": "infra"})
    assert (run["status"], run["revision"], run["metrics"]["scaling_efficiency"]) == ("done", 1, None)


def test_the_parts_of_a_run(api, history):
    under = f"/api/runs/{history.lost['id']}"
    assert got(api, f"{under}/playbook") == {"playbook": history.lost["playbook"]}
    assert got(api, f"{under}/agents") == {"council": history.lost["council"]}
    assert "diagnosis.completed" in [event["type"] for event in got(api, f"{under}/events")["items"]]
    for form in ("markdown", "html"):
        report = api.get(f"{under}/report", params={"format": form})
        assert report.headers["content-type"].startswith(f"text/{form}")
        assert history.node in report.text


def test_a_run_is_accepted_once_takes_more_evidence_and_is_deleted(api):
    key = uuid.uuid4().hex
    accepted = api.upload(JOB_LOG, wait=None, key=key)
    run_id = accepted.json()["id"]
    assert (accepted.status_code, accepted.headers["location"]) == (202, f"/api/runs/{run_id}")
    assert api.diagnosed(JOB_LOG, key=key)["id"] == run_id
    revised = api.diagnosed(KERNEL_LOGS, to=run_id)
    assert (revised["revision"], revised["verdict"]["evidence"][0]["file"]) == (2, "node07/dmesg.txt")
    assert api.delete(f"/api/runs/{run_id}").status_code == 204
    assert run_id in problem(api.get(f"/api/runs/{run_id}"), 404)


def test_a_simulation_takes_every_key_and_is_named_for_its_scenario(api):
    run = api.simulated("dataloader_bottleneck", gpus=4, nodes=2, seed=3, cluster="roce", set={"loader_workers": 8})
    assert (run["verdict"]["cause"], run["job"]["world_size"], len(run["job"]["hosts"])) == ("healthy", 4, 2)
    assert run["name"] == "dataloader_bottleneck"


def test_the_list_is_paged_newest_first(api, history):
    first = got(api, "/api/runs", workload=history.drill, limit=1)
    second = got(api, "/api/runs", workload=history.drill, limit=1, cursor=first["next"])
    assert [run["id"] for run in first["items"] + second["items"]] == [history.slow["id"], history.fast["id"]]
    assert second["next"] is None


def test_each_filter_keeps_a_run_and_drops_it(api, history):
    assert api.listed(host=history.node) == [history.lost["id"]]
    filters = {"cause": ("gpu_lost", "healthy"), "job_id": ("7310", "7311"), "since": ("2000-01-01", "2999-01-01")}
    for name, (fitting, other) in filters.items():
        assert api.listed(workload=history.training, **{name: fitting}) == [history.lost["id"]]
        assert api.listed(workload=history.training, **{name: other}) == []


def test_a_slower_run_is_worse_than_the_pinned_baseline(api, history):
    pinned = got(api, f"/api/baselines/{history.drill}")
    assert pinned["baseline"]["run_id"] == history.fast["id"]
    assert {run["run_id"] for run in pinned["history"]} == {history.fast["id"], history.slow["id"]}
    deltas = api.deltas(history.slow["id"])
    assert missing_keys(deltas, DELTAS) == []
    [step] = [delta for delta in deltas["deltas"] if delta["metric"] == "step_time_s"]
    assert (step["status"], step["change"]) == ("worse", pytest.approx(step["value"] / step["baseline"] - 1, abs=1e-3))
    [compared] = got(api, "/api/compare", runs=f"{history.fast['id']},{history.slow['id']}")["comparisons"]
    assert compared["status"] == "worse"
    assert [point["gpus"] for point in got(api, f"/api/scaling/{history.drill}")["points"]] == [8]


def test_the_catalogs_and_the_nodes(api, history):
    assert [one["role"] for one in got(api, "/api/agents")["agents"]] == [
        one["role"] for one in history.lost["council"]
    ]
    assert "gpu_lost" in [cause["id"] for cause in got(api, "/api/causes")["causes"]]
    assert history.node in [node["name"] for node in got(api, "/api/nodes", limit=1000)["items"]]


def test_events_are_named_by_type_and_resume(api):
    with api.following() as events:
        api.diagnosed(CHATTER)
        first, second = next(events), next(events)
    assert first["event"] == first["data"]["type"]
    with api.following(**{"Last-Event-ID": first["id"]}) as events:
        assert next(events) == second


@pytest.mark.parametrize("page", PAGES)
def test_a_page_loads_nothing_from_another_host(api, history, page):
    text = api.get(page.format(id=history.lost["id"])).raise_for_status().text
    loaded = re.findall(r'<(?:script|link|img)\b[^>]*?\b(?:src|href)="([^"]*)"', text)
    assert loaded
    assert [address for address in loaded if re.match("(https?:)?//", address)] == []


def test_a_token_guards_every_route_and_page_but_health(tmp_path):
    token = uuid.uuid4().hex
    with Rankscope(tmp_path, token=token) as server, Api(server.ready().url) as api:
        bearer = {"Authorization": f"Bearer {token}"}
        paths = api.get("/openapi.json", headers=bearer, timeout=PATIENCE_S).json()["paths"]
        routes = [(method, path) for path in paths for method in paths[path]] + [("get", page) for page in PAGES]
        answers = {route: api.request(route[0], re.sub(r"\{\w+\}", "a", route[1])).status_code for route in routes}
        assert {route for route in routes if answers[route] != 401} == {("get", "/healthz"), ("get", "/readyz")}
        assert api.get("/metrics").status_code == 401
        assert "# TYPE rankscope_" in api.get("/metrics", headers=bearer).text
