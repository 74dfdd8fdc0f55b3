"""Baselines, pins, comparisons and scaling, over HTTP."""

from urllib.parse import quote

import pytest

from tests.paced import paced_job
from tests.server.calls import CHATTER, JOB, problem

pytestmark = pytest.mark.quick_on("embedded")


@pytest.fixture
def submit(api, unique):
    return lambda step_s, **job: api.diagnosed(paced_job(step_s, **job), workload=unique)["id"]


def test_without_a_baseline_the_answer_says_why(api, submit, unique):
    for run_id, why in ((submit(2), "no earlier run"), (api.diagnosed(paced_job(2))["id"], "without a workload")):
        deltas = api.deltas(run_id)
        assert (deltas["baseline"], deltas["deltas"], deltas["status"]) == (None, [], None)
        assert why in deltas["summary"]
    assert api.get(f"/api/baselines/not-{unique}").json()["baseline"] is None


def test_a_regression_shows_what_differs_and_stays_out_of_the_baseline(api, submit):
    good = submit(2)
    slow = [submit(2.5, day=day, host="node09", nccl="2.26.2", variables=[("NCCL_ALGO", "Tree")]) for day in (2, 3)]
    deltas = api.deltas(slow[1])
    assert (deltas["status"], deltas["baseline"]["run_ids"]) == ("worse", [good])
    step = {"metric": "step_time_s", "baseline": 2, "value": 2.5, "change": 0.25, "status": "worse"}
    assert deltas["deltas"][0].items() >= step.items()
    assert [(found["name"], found["baseline"], found["value"]) for found in deltas["differences"]] == [
        ("nccl", "2.21.5", "2.26.2"),
        ("NCCL_ALGO", None, "Tree"),
        ("hosts", "node01", "node09"),
    ]


@pytest.mark.drill
def test_a_late_upload_takes_its_place_and_a_deleted_run_leaves_it(api, submit, unique):
    second, third = submit(2.5, day=2), submit(2.5, day=3)
    assert api.deltas(third)["status"] == "same"
    first = submit(2, day=1)
    assert (api.deltas(first)["baseline"], api.deltas(third)["status"]) == (None, "worse")
    past = [(run["run_id"], run["standing"]) for run in api.get(f"/api/baselines/{unique}").json()["history"]]
    assert past == [(third, "worse"), (second, "worse"), (first, "counted")]
    api.delete(f"/api/runs/{first}")
    assert api.deltas(third)["baseline"]["run_ids"] == [second]


@pytest.mark.drill
def test_logs_that_just_stop_make_a_baseline_unless_they_were_found_slow(api, unique):
    def unfinished(*steps_s):
        line = " iteration {}/ 9000 | consumed samples: {} | elapsed time per iteration (ms): {} | global batch size: 8 |\n"
        log = "".join(line.format(step, 8 * step, 1000.0 * step_s) for step, step_s in enumerate(steps_s, 1))
        run = api.diagnosed({"train.log": log.encode()}, workload=unique)
        assert run["cause"] == "inconclusive"
        return run["id"]

    _slowing, good, slow, again = (
        unfinished(*steps_s) for steps_s in ([2] * 40 + [6] * 60, *([s] * 40 for s in (2, 3, 2)))
    )
    assert api.deltas(good)["baseline"] is None
    assert [api.deltas(run_id)["status"] for run_id in (slow, again)] == ["worse", "same"]
    assert api.deltas(again)["baseline"]["run_ids"] == [good]
    assert "1 whose evidence shows no fault and no end" in api.deltas(again)["summary"]


def test_runs_that_start_in_one_minute_keep_the_order_of_submission(api, submit):
    slow, fast = submit(4), submit(2)  # whose first line is the earlier
    assert api.deltas(fast)["baseline"]["run_ids"] == [slow]


def test_each_gpu_count_has_its_own_baseline(api, submit, unique):
    small, large = submit(2, gpus=8), submit(3, gpus=16, day=2)
    [(name, log)] = paced_job(4).items()
    unsized = api.diagnosed({name: log[log.index(b" [2026") :]}, workload=unique)["id"]
    assert [api.deltas(run_id)["baseline"] for run_id in (large, unsized)] == [None, None]
    for query, run_id in (({}, large), ({"gpus": 8}, small), ({"gpus": 0}, unsized)):
        assert api.get(f"/api/baselines/{unique}", params=query).json()["baseline"]["run_ids"] == [run_id]


def test_a_pin_holds_until_it_is_taken_off_or_its_run_is_deleted(api, submit, unique):
    path = f"/api/baselines/{unique}"
    fast, slow, later = submit(2), submit(2.5), submit(2.52)
    for _ in range(2):
        view = api.put(path, json={"run_id": slow}).raise_for_status().json()
        assert (view["baseline"]["kind"], view["baseline"]["run_id"], len(view["pins"])) == ("pinned", slow, 1)
    assert (api.deltas(later)["status"], api.deltas(fast)["status"]) == ("same", "better")

    view = api.delete(path).raise_for_status().json()
    assert (view["baseline"]["run_ids"], [pin["pinned"] for pin in view["pins"]]) == ([fast], [False, True])
    assert "no run is pinned" in problem(api.delete(path), 404)

    for run_id in (later, slow):
        api.put(path, json={"run_id": run_id}).raise_for_status()
    api.delete(f"/api/runs/{slow}")
    assert api.deltas(later)["baseline"]["run_ids"] == [fast]  # the earlier pin does not come back
    assert slow not in api.get(path).text


def test_a_workload_may_be_any_text_and_its_pin_is_an_event(api, unique):
    workload = f"team/a b.*>?#%\n😀/{unique}/"
    run_id = api.diagnosed(paced_job(2), workload=workload)["id"]
    with api.following() as stream:
        assert api.put(f"/api/baselines/{quote(workload)}", json={"run_id": run_id}).json()["workload"] == workload
        event = next(message["data"] for message in stream if message["event"] == "baseline.pinned")
    assert event["subject"].startswith("baseline-")
    assert event["data"].items() >= {"run_id": run_id, "workload": workload, "gpus": 8, "pinned": True}.items()


def test_what_cannot_be_pinned(api, submit, unique):
    def pin(run_id, workload=unique, **query):
        return api.put(f"/api/baselines/{workload}", json={"run_id": run_id}, params=query)

    run_id = submit(2)
    assert "no run" in problem(pin("unknown"), 404)
    assert "not of other" in problem(pin(run_id, "other"), 422)
    assert "on 8 GPUs" in problem(pin(run_id, gpus=16), 422)
    assert "no step time" in problem(pin(api.diagnosed(CHATTER, workload=unique)["id"]), 422)


def test_each_later_run_is_compared_with_the_first(api, submit):
    ids = [submit(2), submit(2.02), submit(2, gpus=4), api.diagnosed(JOB)["id"]]
    comparisons = api.get("/api/compare", params={"runs": ids}).json()["comparisons"]
    assert api.get("/api/compare", params={"runs": ",".join(ids)}).json()["comparisons"] == comparisons
    assert [found["status"] for found in comparisons] == ["same", "worse", "worse"]
    assert "GPU counts differ" in comparisons[1]["summary"]
    assert comparisons[2]["run"]["verdict"]["cause"] == "gpu_lost"


def test_scaling(api, submit, unique):
    for gpus, step_s in ((32, 4), (8, 2), (16, 2.5)):
        submit(step_s, gpus=gpus)
    for query, status in (({}, "met"), ({"target": "90%"}, "missed")):
        points = api.get(f"/api/scaling/{unique}", params=query).json()["points"]
        assert [(point["gpus"], point["efficiency"]) for point in points] == [(8, 1), (16, 0.8), (32, 0.5)]
        assert [point["status"] for point in points] == ["met", status, "missed"]


def test_a_run_s_targets_reach_its_health_and_outlast_more_evidence(api):
    def targets(run):
        return {target["metric"]: (target["target"], target["status"]) for target in run["health"]["targets"]}

    run = api.diagnosed(paced_job(2), targets=["step_time_s=1.5", '{"gpu_utilisation": "90%"}'])
    assert targets(run).items() >= {"step_time_s": (1.5, "missed"), "gpu_utilisation": (0.9, "unmeasured")}.items()
    run = api.diagnosed(CHATTER, to=run["id"], targets="step_time_s=3")
    assert targets(run).items() >= {"step_time_s": (3, "met"), "gpu_utilisation": (0.9, "unmeasured")}.items()
