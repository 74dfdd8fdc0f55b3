import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rankscope.cli import app
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.knobs import Knobs
from rankscope_simulator.presets import PRESETS
from rankscope_simulator.scenarios import SCENARIOS
from rankscope_simulator.simulate import write_evidence

ROOT = Path(__file__).parents[2]
CHOICES = [*SCENARIOS, *PRESETS, *Knobs.model_fields]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def simulate(*arguments, scenario="healthy"):
    return run("simulate", "--scenario", scenario, *arguments)


def test_it_prints_what_diagnose_finds_in_the_files_that_it_keeps(tmp_path):
    out = tmp_path / "new" / "run"
    done = simulate("--gpus", 2, "--out", out, "--format", "json", scenario="straggler")
    assert (done.exit_code, json.loads(done.stdout)["verdict"]["cause"]) == (0, "straggler")
    assert run("diagnose", out, "--format", "json").stdout == done.stdout
    assert simulate("--gpus", 2, "--format", "json", scenario="straggler").stdout == done.stdout


def test_knobs_targets_and_markdown_reach_the_report():
    arguments = ("--gpus", 1, "--set", "loader_workers=4", "--target", "scaling_efficiency=0.55", "--markdown")
    done = simulate(*arguments, scenario="dataloader_bottleneck")
    assert done.stdout.startswith("#")
    assert "healthy" in done.stdout.splitlines()[0]
    targets = json.loads(simulate(*arguments[:-1], "--format", "json").stdout)["health"]["targets"]
    assert [each["target"] for each in targets if each["metric"] == "scaling_efficiency"] == [0.55]


def test_the_example_cluster_runs_without_its_node_that_is_down():
    report = json.loads(simulate("--cluster", ROOT / "examples" / "cluster.yaml", "--format", "json").stdout)
    assert report["verdict"]["cause"] == "healthy"
    on_top = {each["file"].split("/")[0] for each in report["inputs"]}
    assert on_top == {"job.log", "launch.json", "hopper001", "hopper002", "ampere1"}


@pytest.mark.parametrize(("out", "reason"), [(".", "is not empty"), ("job.log", "Not a directory")])
def test_out_leaves_a_user_s_files_alone(tmp_path, out, reason):
    (tmp_path / "job.log").write_text("mine")
    done = simulate("--gpus", 1, "--out", tmp_path / out)
    assert (done.exit_code, done.stdout) == (2, "")
    assert reason in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("job.log", "mine")]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("--gpus", 2, "--nodes", 4), "more nodes (4) than GPUs (2)"),
        (("--set", "overlap"), "--set takes KEY=VALUE"),
        (("--cluster", "nowhere"), "is no preset (infiniband, roce"),
        (("--markdown", "--format", "json"), "contradicts"),
        (("--bytes", 5), "goes with --transfers"),
        (("--transfers", "scatter", "--markdown"), "text or JSON"),
    ],
)
def test_a_refusal_exits_2(arguments, reason):
    done = simulate(*arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert reason in done.stderr


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"nodes: [", "is not YAML"),
        (b"\xff\x00", "is not YAML"),
        (b"nodes: []\nnodes: []", "line 2: a second key 'nodes'"),
        (b"", "describes no cluster"),
        (b"1: 2", "bad cluster"),
    ],
)
def test_a_bad_cluster_file_is_refused(tmp_path, content, reason):
    (tmp_path / "cluster.yaml").write_bytes(content)
    done = simulate("--cluster", tmp_path / "cluster.yaml")
    assert done.exit_code == 2
    assert reason in done.stderr


def test_a_cluster_file_may_merge_anchors_and_spell_a_model_in_lower_case(tmp_path):
    (tmp_path / "cluster.yaml").write_text(
        "nodes: [&a {name: a, gpu: h100}, {<<: *a, name: b}]\nlinks: [{transport: roce, gbits_s: 100, latency_us: 2}]"
    )
    done = simulate("--cluster", tmp_path / "cluster.yaml", "--transfers", "scatter", "--format", "json")
    assert json.loads(done.stdout)["nodes"] == ["a", "b"]


@pytest.mark.parametrize("part", ["node001", "node001/dmesg.txt", "node001/dcgm.prom", "node001/node-exporter.prom"])
def test_a_host_s_files_are_marked_without_the_job_s_log(tmp_path, part):
    write_evidence(Simulation(scenario="gpu_lost", gpus=1), tmp_path)
    assert json.loads(run("diagnose", tmp_path / part, "--format", "json").stdout)["job"]["simulated"]


def test_transfers_print_as_text_and_as_json():
    arguments = ("--cluster", "mac-mesh", "--transfers", "all-gather", "--bytes", 4000)
    lines = simulate(*arguments).stdout.splitlines()
    assert lines[0].startswith("all_gather (ring) of 4,000 bytes on 4 nodes: 3 steps")
    assert lines[2].split()[:4] == ["1", "mac1", "mac2", "1,000"]
    assert len(json.loads(simulate(*arguments, "--format", "json").stdout)["transfers"]) == len(lines) - 2 == 12


def test_the_help_and_the_manual_list_every_choice():
    done, manual = run("simulate", "--help"), (ROOT / "docs/reference/simulator.md").read_text()
    assert done.exit_code == 0
    assert [name for name in CHOICES if name not in done.stdout or f"`{name}`" not in manual] == []
