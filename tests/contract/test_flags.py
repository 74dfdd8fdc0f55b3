"""Flags that do their work by being handed on: each is seen to arrive."""

import json
import uuid

import pytest
from typer.testing import CliRunner

from rankscope.cli import app
from tests.server.calls import EXAMPLE, lost_gpu


def run(*arguments, **variables):
    variables = {"no_proxy": "*", "RANKSCOPE_TOKEN": None, **variables}
    return CliRunner().invoke(app, list(map(str, arguments)), env=variables, catch_exceptions=False)


def result(*arguments, **variables):
    done = run(*arguments, "--format", "json", **variables)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def served(server_url):
    """The flag wins over the variable."""
    return lambda *arguments: result(*arguments, "--url", server_url, RANKSCOPE_URL="http://127.0.0.1:0")


@pytest.mark.parametrize(("command", "part"), [("plan", "playbook"), ("agents", "council")])
def test_a_part_of_the_report_takes_all_of_simulates_options(command, part, tmp_path):
    options = (
        "--scenario straggler --gpus 4 --nodes 2 --seed 5 --cluster roce --set batch_size=2 --target step_time_s=0.1"
    )
    report = result("simulate", *options.split(), "--out", tmp_path / "whole")
    assert result(command, *options.split(), "--out", tmp_path / "part") == {part: report[part]}
    assert (tmp_path / "part/launch.json").read_text() == (tmp_path / "whole/launch.json").read_text()


def test_plan_reads_the_playbooks_that_it_is_given():
    done = run("plan", EXAMPLE, "--playbooks", "nowhere")
    assert (done.exit_code, "nowhere" in done.stderr) == (2, True)


def test_submit_with_a_key_names_one_run(served):
    workload = uuid.uuid4().hex
    first, again = (
        served("submit", EXAMPLE, "--name", "a job", "--workload", workload, "--key", workload) for _ in "12"
    )
    assert first["id"] == again["id"]
    assert [(one["id"], one["name"]) for one in served("runs", "--workload", workload)["items"]] == [
        (first["id"], "a job")
    ]


def test_correct_sends_the_cause_and_the_device(served, api):
    host = f"c{uuid.uuid4().hex[:12]}x"
    lost = api.diagnosed(lost_gpu(12, host))
    flags = f"--reason cable --cause link_failure --host {host}06 --gpu 3 --nic mlx5_1 --by ops"
    correction = served("correct", lost["id"], *flags.split())["correction"]
    assert (correction["cause"], correction["reason"], correction["by"]) == ("link_failure", "cable", "ops")
    assert [(one["host"], one["gpu"], one["nic"]) for one in correction["culprits"]] == [(f"{host}06", 3, "mlx5_1")]


def test_nodes_are_paged_and_filtered(served, history):
    def names(*flags):
        return [node["name"] for node in served("nodes", *flags)["items"]]

    assert names("--limit", 1, "--cursor", served("nodes", "--limit", 1)["next"]) == names()[1:2]
    assert history.node in names("--state", served("nodes", history.node)["state"])
    assert history.node not in names("--state", "held")


def test_history_is_chosen_by_kind(served, history):
    assert served("baseline", history.drill, "--simulated", "--gpus", 8)["baseline"]["run_id"] == history.fast["id"]
    assert served("baseline", history.drill, "--real")["baseline"] is None
    assert [point["gpus"] for point in served("scaling", history.drill, "--simulated")["points"]] == [8]
    assert served("scaling", history.drill, "--real")["points"] == []
    assert served("deltas", history.slow["id"])["status"] == "worse"
    assert served("compare", history.slow["id"], history.fast["id"])["status"] == "better"


def test_launch_files_its_run_under_the_workload(served, history, tmp_path):
    workload = uuid.uuid4().hex
    served("launch", "--from", history.fast["id"], "--submit", "--workload", workload, "--out", tmp_path / "again")
    assert len(served("runs", "--workload", workload)["items"]) == 1


def test_scaling_takes_an_assumption_for_runs_with_no_throughput(history, tmp_path):
    for gpus in (8, 16):
        metrics = {"step_time_s": 1.0}
        report = history.fast | {"metrics": metrics, "job": history.fast["job"] | {"world_size": gpus}}
        (tmp_path / f"{gpus}.json").write_text(json.dumps(report))
    for assumed, efficiency in (("weak", 1), ("strong", 0.5)):
        points = result("scaling", tmp_path / "8.json", tmp_path / "16.json", "--assume", assumed)["points"]
        assert points[1]["efficiency"] == efficiency


def test_runs_prints_the_report_of_one_run(server_url, history):
    def runs(*arguments):
        return run("runs", *arguments, RANKSCOPE_URL=server_url)

    text, whole = runs(history.lost["id"]), runs(history.lost["id"], "--format", "json")
    assert (text.exit_code, text.stdout.splitlines()[0]) == (1, "gpu_lost: A GPU stopped answering")
    assert (whole.exit_code, json.loads(whole.stdout)["verdict"]) == (1, history.lost["verdict"])
    assert runs(history.fast["id"], "--format", "markdown").exit_code == 0
    for arguments, told in {
        ("abc",): "there is no run abc",
        ("",): "cannot be empty",
        (history.lost["id"], "--host", "a"): "leave out the id",
        ("--format", "html"): "give its id",
    }.items():
        done = runs(*arguments)
        assert (done.exit_code, told in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("command", [["runs"], ["correct", "abc", "--reason", "why"]])
def test_a_mistyped_cause_gets_a_suggestion(command, server_url):
    done = run(*command, "--cause", "gpu_lots", RANKSCOPE_URL=server_url)
    assert (done.exit_code, "'gpu_lots' is not a cause. Did you mean gpu_lost" in done.stderr) == (2, True)
