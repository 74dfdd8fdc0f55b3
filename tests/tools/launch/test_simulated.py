"""Repeating a simulated run, and judging the change."""

import json
from pathlib import Path

import httpx
import pytest

from rankscope.offline import report_on
from rankscope_report.comparison import compare
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Experiment, Metrics
from rankscope_tools.launch.success import judge
from tests.tools.launch.launches import here, record_in, refusal


def simulated(folder, scenario):
    assert here("simulate", f"--scenario={scenario}", "--gpus=2", "--out", folder).exit_code == 0
    return folder


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return simulated(tmp_path_factory.mktemp("slow") / "run", "dataloader_bottleneck")


@pytest.fixture(scope="module")
def reports(tmp_path_factory, slow):
    others = {name: simulated(tmp_path_factory.mktemp(name), name) for name in ("healthy", "worker_failure")}
    return {name: report_on([folder]) for name, folder in (others | {"slow": slow}).items()}


def test_the_loop_closes_on_a_starved_loader(slow):
    settings = next(step.experiment for step in report_on([slow]).playbook if step.experiment).set
    done = here("launch", "--from", slow, "--out=fast", *(f"--set={key}={value}" for key, value in settings.items()))
    assert done.exit_code == 0
    assert "\nsuccess metric: met\n" in done.stdout
    assert record_in("fast")["repeats"] == {"folder": str(slow), "set": settings}


def test_a_change_that_does_not_help_is_not_met(slow):
    done = here("launch", "--from", slow, "--set=nccl_algo=tree", "--format=json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["success"]["status"], result["comparison"]["status"]) == (1, "not met", "same")


def test_the_record_changes_no_diagnosis(slow):
    with_it = report_on([slow])
    without = report_on([path for path in slow.iterdir() if path.name != "launch.json"])
    parts = {"verdict", "findings", "metrics", "health", "job"}
    assert with_it.model_dump(include=parts) == without.model_dump(include=parts)
    assert [(its.state, its.formats) for its in with_it.inputs if its.file == "launch.json"] == [
        ("read", ["launch-record"])
    ]


def test_a_run_never_lands_inside_the_one_that_it_repeats(slow, monkeypatch):
    monkeypatch.chdir(slow)
    result = json.loads(here("launch", "--from=.", "--set=loader_workers=4", "--format=json").stdout)
    assert Path(result["run"]["folder"]).parent == slow.parent
    assert "would mix" in refusal("--from=.", "--out=next")


def test_a_server_s_simulation_is_repeated_there(server_url):
    body = {"workload": "launch-loop", "simulate": {"scenario": "dataloader_bottleneck", "gpus": 2}}
    with httpx.Client(base_url=server_url, trust_env=False) as api:
        first = api.post("/api/runs", json=body).json()["id"]
        done = here("launch", "--url", server_url, "--from", first, "--set=loader_workers=4", "--format=json")
        result = json.loads(done.stdout)
        second = api.get(f"/api/runs/{result['run']['server_run']}").json()
    assert result["success"]["status"] == "met"
    assert (second["workload"], second["labels"]["repeats"], second["cause"]) == ("launch-loop", first, "healthy")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [(["--set=workers=4"], "loader_workers"), (["--nodes=2"], "is for a real job"), (["--", "true"], "either")],
)
def test_what_a_simulation_cannot_take_is_refused(slow, arguments, reason):
    assert reason in refusal("--from", slow, *arguments)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "there is no"), ("{", "damaged"), ("[]", "not the record"), ('{"rankscope_launch": 2}', "newer"), ('{"rankscope_launch": 1}', "damaged")],
)  # fmt: skip
def test_a_bad_record_is_refused(content, reason):
    if content:
        Path("launch.json").write_text(content)
    assert reason in refusal("--from=.")


def judged(before, after, settings=None, ended_well=True):
    return judge(before, after, compare("a", before, "b", after), settings or {}, ended_well)


def with_steps(report, *experiments):
    steps = [report.playbook[0].model_copy(update={"experiment": experiment}) for experiment in experiments]
    return report.model_copy(update={"playbook": steps})


def test_the_step_whose_settings_were_changed_is_judged(reports):
    easy = Experiment(set={"loader_workers": "4"}, metric="step_time_s", at_most=60)
    hard = Experiment(set={"NCCL_ALGO": "Tree"}, metric="tokens_per_s", at_least=1e12)
    before = with_steps(reports["slow"], None, easy, hard)
    results = [judged(before, reports["healthy"], made) for made in ({"nccl_algo": "ring"}, {"precision": "fp8"})]
    assert [(its.experiment, its.status) for its in results] == [(hard, "not met"), (easy, "met")]


@pytest.mark.parametrize("metric", ["step_time_s", None])
def test_a_slow_run_is_not_mended_by_losing_its_figures(reports, metric):
    before = with_steps(reports["slow"], Experiment(set={}, metric=metric, at_most=60))
    assert judged(before, reports["healthy"]).status == "met"
    assert judged(before, reports["healthy"].model_copy(update={"metrics": Metrics()})).status == "not measured"


def test_a_failure_is_mended_only_by_a_run_that_got_through(reports):
    failed, healthy = with_steps(reports["worker_failure"]), reports["healthy"]
    vague = healthy.model_copy(update={"verdict": healthy.verdict.model_copy(update={"cause": Cause.INCONCLUSIVE})})
    assert [judged(failed, after).status for after in (healthy, failed, vague)] == ["met", "not met", "not measured"]
    assert judged(failed, healthy, ended_well=False).status == "not met"
    assert judged(healthy, healthy).status == "not measured"


def measured(report, world_size=2, **metrics):
    job = report.job.model_copy(update={"world_size": world_size})
    return report.model_copy(update={"metrics": Metrics(**metrics), "job": job})


def test_a_step_that_is_shorter_for_holding_less_is_not_met(slow):
    success = json.loads(here("launch", "--from", slow, "--set=batch_size=1", "--format=json").stdout)["success"]
    assert success["value"] < success["experiment"]["at_most"]
    assert success["status"] == "not met"


@pytest.mark.parametrize(
    ("goal", "key", "after", "status"),
    [
        ({"metric": "step_time_s", "at_most": 0.8}, "workers", {"step_time_s": 0.5}, "met"),
        ({"metric": "step_time_s", "at_most": 0.8}, "micro-batch", {"step_time_s": 0.5}, "not measured"),
        ({"metric": "step_time_s", "at_most": 0.8}, "exclude", {"step_time_s": 0.5, "world_size": 1}, "not measured"),
        ({"metric": "step_time_s", "at_most": 0.8}, "batch", {"step_time_s": 0.5, "tokens_per_s": 100}, "not met"),
        ({"metric": "step_time_s", "at_most": 0.8}, "batch", {"step_time_s": 0.5, "tokens_per_s": 150}, "met"),
        ({"metric": "step_time_s", "at_most": 0.97}, "workers", {"step_time_s": 0.96}, "not measured"),
        ({"metric": "tokens_per_s", "at_least": 130}, "nodes", {"tokens_per_s": 190, "world_size": 4}, "not met"),
        ({"metric": "pause_share", "at_most": 0.2}, "workers", {"step_time_s": 3, "pause_share": 0.1}, "not met"),
        ({}, "nodes", {"tokens_per_s": 190, "world_size": 4}, "not met"),
        ({}, "batch_size", {"step_time_s": 0.5}, "not measured"),
    ],
)
def test_only_a_gain_is_met(reports, goal, key, after, status):
    before = measured(reports["slow"], step_time_s=1, tokens_per_s=100, pause_share=0.4)
    before = with_steps(before, Experiment(set={}, **goal))
    assert judged(before, measured(reports["healthy"], **after), {key: "4"}).status == status


def test_a_run_that_stops_short_of_the_failure_proves_nothing(reports):
    failed, healthy = with_steps(reports["worker_failure"]), reports["healthy"]
    short = healthy.model_copy(update={"job": healthy.job.model_copy(update={"last_step": failed.job.last_step - 1})})
    assert judged(failed, short, {"max_steps": "5"}).status == "not measured"
