"""Node history and corrections, over HTTP."""

import pytest

from tests.server.calls import BROKEN, lost_gpu, problem


def correct(api, run, key=None, **body):
    return api.post(f"/api/runs/{run['id']}/correction", json=body, headers={"Idempotency-Key": key} if key else {})


def test_a_gpu_that_fails_again_is_escalated_until_an_operator_overrules(api, unique):
    host = f"h{unique}n"
    bad, other = f"{host}07", f"{host}06"
    first, second = (api.diagnosed(lost_gpu(day, host), workload=unique) for day in (11, 12))
    assert [failure["run_id"] for failure in second["earlier_failures"]] == [first["id"]]
    assert any(f"replace GPU 2 on {bad}" in step["title"] for step in second["playbook"])
    page = api.get("/api/nodes", params={"cursor": host, "limit": 1}).json()
    [offender] = api.get("/api/nodes", params={"cursor": page["next"], "limit": 1}).json()["items"]
    assert (page["next"], offender["name"], offender["repeat_offender"]) == (other, bad, True)

    body = {"cause": "link_failure", "culprits": [{"host": other}], "reason": "a <b>cable</b>\0", "by": "ops"}
    run = correct(api, second, unique, **body).raise_for_status().json()
    assert (run["cause"], run["correction"]["by"], run["verdict"]) == ("link_failure", "ops", second["verdict"])
    assert (run["playbook"], run["retry"]["exclude_hosts"]) == ([], [])
    assert [api.get(f"/api/nodes/{name}").json()["blamed"] for name in (bad, other)] == [1, 1]
    assert api.listed(workload=unique, cause="gpu_lost") == [first["id"]]
    assert api.listed(host=other, cause="link_failure") == [second["id"]]
    for form in ("markdown", "html"):
        report = api.get(f"/api/runs/{run['id']}/report", params={"format": form}).text
        assert ("(overruled)" in report, "fell off the bus" in report) == (True, True)
        assert ("DRAIN" in report, "<b>cable" in report) == (False, False)

    assert correct(api, second, unique, **body).json() == run
    assert "different request" in problem(correct(api, second, unique, reason="another"), 422)
    assert [event["type"] for event in api.events_of(run["id"])].count("verdict.corrected") == 1

    for gone in (first, second):
        api.delete(f"/api/runs/{gone['id']}")
    assert bad in problem(api.get(f"/api/nodes/{bad}"), 404)


def test_a_simulated_run_is_on_no_nodes_record_even_when_corrected(api, unique):
    run = api.simulated("gpu_lost", gpus=16)
    correct(api, run, reason="a drill", culprits=[{"host": f"h{unique}"}]).raise_for_status()
    for host in (f"h{unique}", run["verdict"]["culprits"][0]["host"]):
        assert run["id"] not in api.get(f"/api/nodes/{host}").text


def test_a_bad_correction_is_refused(api):
    assert "no run" in problem(correct(api, {"id": "nothing"}, reason="x"), 404)
    run = api.upload(BROKEN).json()
    assert "no report" in problem(correct(api, run, reason="x"), 409)
    for field, body in [
        ("reason", {"reason": " "}),
        ("cause", {"reason": "x", "cause": "gremlins"}),
        ("culprit", {"reason": "x", "culprit": "gpu1"}),
        ("host", {"reason": "x", "culprits": [{"host": "gpu[1-9]"}]}),
        ("gpu", {"reason": "x", "culprits": [{"gpu": -1}]}),
    ]:
        assert field in problem(correct(api, run, **body), 422)
    for content in (rb'{"reason": "\ud800"}', rb'{"reason": "x", "\ud800": 1}', b"{"):
        headers = {"Content-Type": "application/json"}
        problem(api.post(f"/api/runs/{run['id']}/correction", content=content, headers=headers), 422)


@pytest.mark.parametrize("name", ["a/b", "a%00b", "a%0Ab", "%2E", "x" * 3000])
def test_any_text_can_be_asked_for(api, name):
    problem(api.get(f"/api/nodes/{name}"), 404)
