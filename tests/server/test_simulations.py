"""Simulated runs, over HTTP."""

import pytest

from rankscope.offline import report_on
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.simulate import write_evidence
from tests.paced import paced_job
from tests.server.calls import CHATTER, problem

pytestmark = pytest.mark.quick_on("embedded")

SMALL = {"gpus": 4, "nodes": 2}


@pytest.mark.drill
def test_a_saturated_run_reads_worse_and_the_next_healthy_one_same(api, unique):
    healthy = [api.simulated("healthy", unique, gpus=16, seed=seed)["id"] for seed in range(5)]
    saturated = api.deltas(api.simulated("network_saturation", unique, gpus=16, seed=5)["id"])
    statuses = {delta["metric"]: delta["status"] for delta in saturated["deltas"]}
    assert (saturated["status"], statuses["step_time_s"], statuses["compute_s"]) == ("worse", "worse", "same")

    after = api.deltas(api.simulated("healthy", unique, gpus=16, seed=6)["id"])
    assert {after["status"], *(delta["status"] for delta in after["deltas"])} == {"same"}
    assert after["baseline"]["run_ids"] == healthy[::-1]


def test_the_report_is_the_offline_one_and_a_repeat_is_done_once(api, unique, tmp_path):
    request, targets = {"seed": 3, "set": {"batch_size": 2}, **SMALL}, {"step_time_s": 0.001}
    run, again = (api.simulated("straggler", key=unique, targets=targets, **request) for _ in range(2))
    write_evidence(Simulation(scenario="straggler", **request), tmp_path)
    assert run.items() >= report_on([tmp_path], targets=targets).model_dump(mode="json").items()
    assert again == run
    other = api.post("/api/runs", json={"simulate": {"scenario": "healthy"}}, headers={"Idempotency-Key": unique})
    assert "different request" in problem(other, 422)


def test_simulated_runs_never_mix_with_real_ones(api, unique, tmp_path):
    write_evidence(Simulation(scenario="healthy", **SMALL), tmp_path)
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    uploaded = api.diagnosed(files, workload=unique)
    asked = api.simulated("healthy", unique, seed=1, **SMALL)
    host = asked["job"]["hosts"][0]
    real = api.diagnosed(paced_job(2, gpus=4, host=host), workload=unique)
    assert [run["simulated"] for run in (uploaded, asked, real)] == [True, True, False]
    assert api.listed(workload=unique, host=host) == [real["id"]]
    assert api.deltas(asked["id"])["baseline"]["run_ids"] == [uploaded["id"]]

    path, pin = f"/api/baselines/{unique}", {"run_id": asked["id"]}
    assert "(simulated)" in problem(api.put(path, json=pin, params={"simulated": False}), 422)
    assert api.put(path, json=pin).json()["simulated"]
    assert api.get(path, params={"simulated": False}).json()["baseline"]["run_ids"] == [real["id"]]
    [point] = api.get(f"/api/scaling/{unique}", params={"simulated": False}).json()["points"]
    assert point["run_ids"] == [real["id"]]


def test_a_drill_does_not_change_what_a_real_workload_shows(api, unique):
    real = api.diagnosed(paced_job(2), workload=unique)["id"]
    api.simulated("healthy", unique, gpus=1)
    assert api.get(f"/api/baselines/{unique}").json()["baseline"]["run_ids"] == [real]
    assert [point["run_ids"] for point in api.get(f"/api/scaling/{unique}").json()["points"]] == [[real]]


def test_a_simulated_run_takes_more_evidence_and_stays_simulated(api, unique, tmp_path):
    write_evidence(Simulation(scenario="gpu_lost", gpus=2), tmp_path)
    first = api.diagnosed({"job.log": (tmp_path / "job.log").read_bytes()})
    kernel_log = {"node001/dmesg.txt": (tmp_path / "node001" / "dmesg.txt").read_bytes()}
    for run, cause in ((first, "gpu_lost"), (api.simulated("healthy", gpus=1), "healthy")):
        run = api.diagnosed(kernel_log if run is first else CHATTER, to=run["id"])
        assert (run["revision"], run["simulated"], run["cause"]) == (2, True, cause)


def test_a_null_is_as_if_left_out(api):
    simulate = {"scenario": "healthy", "gpus": 1} | dict.fromkeys(["nodes", "seed", "cluster", "set"])
    assert api.post("/api/runs", json={"workload": None, "labels": None, "simulate": simulate}).status_code == 202


def test_json_without_its_header_is_told_so(api):
    as_curl = {"content": b"{}", "headers": {"Content-Type": "application/x-www-form-urlencoded"}}
    for response in (api.post("/api/runs", **as_curl), api.put("/api/baselines/any", **as_curl)):
        assert "Content-Type: application/json" in problem(response, 422)
