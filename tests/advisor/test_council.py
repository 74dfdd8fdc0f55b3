import re
import shlex
from pathlib import Path

import pytest

import rankscope
from rankscope_advisor.advice import advise
from rankscope_advisor.council import council
from rankscope_advisor.council.case import all_notes
from rankscope_advisor.playbook import playbook
from rankscope_report.impact import gpu_hours
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import (
    Assessment,
    Culprit,
    Evidence,
    Finding,
    Health,
    JobSummary,
    JobTimes,
    Metrics,
    Retry,
    Step,
    Verdict,
)
from tests import lines

ROLES = ["Product Manager", "Developer", "QA Engineer", "Designer", "Performance Engineer", "SRE"]
EXAMPLE = Path(__file__).parents[2] / "examples" / "gpu-lost"
WHOLE = Culprit(rank=6, host="gpu5", gpu=2)


def run_of(cause, culprits=(WHOLE,), text="x", share=None, step_s=None, **job):
    evidence = [Evidence(file="train.log", line=50, text=text)] if text else []
    verdict = Verdict(cause=cause, confidence="high", summary="It broke.", culprits=culprits, evidence=evidence)
    finding = Finding(rule="r", severity="warning", role="cause", step_share=share, **dict(verdict))
    return Assessment(
        verdict=verdict,
        findings=[finding],
        inputs=[],
        metrics=Metrics(step_time_s=step_s),
        health=Health(score=0),
        job=JobSummary(**job),
    )


def said(run, steps=(), retry=None):
    return {opinion.role: opinion for opinion in council(run, steps, retry or Retry())}


def diagnosed(tmp_path, *log):
    (tmp_path / "train.log").write_text("\n".join(log) + "\n")
    report = rankscope.diagnose(tmp_path)
    return report, {opinion.role: opinion for opinion in report.council}


def step_line(clock, step):
    return f"2026-03-03 {clock},000 INFO step {step}/9000 loss 2.1 step_time 6.0s"


@pytest.mark.parametrize("cause", Cause)
def test_six_roles_each_say_their_own_of_every_cause(cause):
    hung = JobTimes(hung_s=600, unsaved_s=60, logged_s=900)
    for run in (
        run_of(cause, culprits=[], text=None),
        run_of(cause, failed=True, world_size=16, last_step=5000, has_output=True, times=hung, step_s=2),
        run_of(cause, slow=True, share=0.4, gpu_vendor="amd", has_output=True),
        run_of(cause, slow=True, share=1.0, world_size=8, step_s=2),
    ):
        opinions = advise(run).council
        assert [opinion.role for opinion in opinions] == ROLES
        assert all(opinion.because for opinion in opinions)
        assert len({opinion.advice for opinion in opinions}) == len(ROLES)
        assert not any(re.search(r"\$|\bNone\b|^\W*$", opinion.advice) for opinion in opinions)


def test_every_fault_has_notes_for_the_developer_and_qa():
    for cause in set(Cause) - {Cause.HEALTHY, Cause.INCONCLUSIVE}:
        notes = all_notes()[cause]
        assert notes.qa
        assert bool(notes.developer) != bool(notes.not_code)


def test_the_loss_is_the_size_times_the_measured_times(tmp_path):
    report, roles = diagnosed(
        tmp_path,
        *lines.init("0-7", "8"),
        step_line("09:00:00", 100),
        "2026-03-03 09:00:00,500 INFO Saved checkpoint to /ckpt/100",
        step_line("09:30:00", 400),
        step_line("10:00:01", 700),
        "2026-03-03 10:10:02,000 [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, "
        "OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600000 milliseconds before timing out.",
    )
    assert (report.job.times.unsaved_s, report.job.times.hung_s) == (pytest.approx(3600, abs=1), 600)
    assert "At least 9.3 GPU-hours lost." in roles["Product Manager"].advice  # 8 GPUs for 70 minutes
    assert "keeps 60 minutes of work" in roles["Performance Engineer"].advice
    assert "(/ckpt/100)" in roles["SRE"].advice


@pytest.mark.parametrize(("saved_at", "unsaved_s"), [(100, 1200), (300, 0)])
def test_with_no_stamps_unsaved_work_is_counted_in_steps(tmp_path, saved_at, unsaved_s):
    log = []
    for step in (100, 200, 300):
        log += [f"step {step}/9000 loss 2.1 step_time 6.0s"]
        log += [f"successfully saved checkpoint from iteration {step} to /ckpt"] * (step == saved_at)
    report, _ = diagnosed(tmp_path, *log, *lines.raises("0", "KeyError: 3"))
    assert report.job.times.unsaved_s == unsaved_s


def test_a_checkpoint_with_no_stamp_between_stamped_steps_is_counted_in_steps():
    report = rankscope.diagnose(EXAMPLE)  # saved at step 1,200, and got to 1,210
    assert report.job.times.unsaved_s == pytest.approx(10 * report.metrics.step_time_s, abs=0.01)


def test_what_is_not_measured_is_named_and_not_guessed():
    no_size = said(run_of(Cause.GPU_LOST, failed=True, times=JobTimes(hung_s=600)))["Product Manager"]
    assert "GPU-hours" not in no_size.advice
    assert "the job's size" in no_size.because
    unmeasured = said(run_of(Cause.STRAGGLER, slow=True, world_size=64, times=JobTimes(stepping_s=3600)))
    assert "cannot be worked out" in unmeasured["Product Manager"].advice
    assert "No gain can be promised" in unmeasured["Performance Engineer"].advice
    partly = said(run_of(Cause.GPU_LOST, failed=True, ranks_seen=6, times=JobTimes(hung_s=600)))
    assert "on at least 6 GPUs" in partly["Product Manager"].because


@pytest.mark.parametrize(("gpus", "priority"), [(2, "P3"), (16, "P2"), (512, "P1")])
def test_the_priority_follows_the_loss(gpus, priority):
    run = run_of(Cause.PREEMPTED, failed=True, world_size=gpus, times=JobTimes(unsaved_s=3600))
    assert said(run, retry=Retry(action="retry"))["Product Manager"].advice.startswith(priority)


def test_a_floor_is_never_rounded_up():
    assert [gpu_hours(hours) for hours in (1999.9, 2.69, 0.001)] == [
        "1,999 GPU-hours",
        "2.6 GPU-hours",
        "3.6 GPU-seconds",
    ]


def test_a_slowdown_costs_and_can_gain_only_its_share():
    times = JobTimes(stepping_s=7200)
    roles = said(run_of(Cause.DATALOADER_BOTTLENECK, slow=True, share=0.25, step_s=2, world_size=64, times=times))
    assert "At least 32 GPU-hours" in roles["Product Manager"].advice
    assert "from 2 s to about 1.5 s, for 1.33 times" in roles["Performance Engineer"].advice


def test_a_log_alert_matches_the_line_that_it_cites():
    report = rankscope.diagnose(EXAMPLE)
    sre = report.council[-1]
    _, _, pattern = shlex.split(sre.advice[sre.advice.index("grep") :])
    file, line = re.search(r"matches (\S+):(\d+)", sre.because).groups()
    assert re.search(pattern, (EXAMPLE / file).read_text().split("\n")[int(line) - 1])
    assert not re.search(pattern, "NVRM: Xid (PCI:0000:79:00): 13, pid=79, Graphics Exception")


def test_an_amd_gpu_gets_no_nvidia_advice():
    for cause in (Cause.GPU_LOST, Cause.GPU_MEMORY_ERROR, Cause.GPU_THROTTLED, Cause.KERNEL_FAULT):
        advice = " ".join(opinion.advice for opinion in said(run_of(cause, gpu_vendor="amd")).values())
        assert not re.search("(?i)dcgm|nvidia|cuda", advice)


def test_the_drain_follows_the_playbook_and_the_retry():
    run, away = run_of(Cause.GPU_LOST, failed=True), Retry(action="exclude_and_retry", exclude_hosts=["gpu5"])
    texts = dict.fromkeys(("title", "success_metric", "validation", "guardrail", "rollback"), "x")
    drain = Step(priority=3, owner="SRE", command="kubectl cordon gpu5", **texts)
    assert said(run, [drain], away)["SRE"].advice.startswith("Drain gpu5 (step 3). Start the job again on other")
    assert said(run, [], away)["SRE"].advice.startswith("Keep jobs off gpu5.")
    assert said(run, [], Retry(action="retry"))["SRE"].advice.startswith("Drain nothing")


@pytest.mark.parametrize(
    ("path", "is_named"), [("/srv/train.py", True), ("/venv/site-packages/torch/x.py", False), ("/bin/run", False)]
)
def test_the_developer_is_sent_only_to_the_jobs_own_code(tmp_path, path, is_named):
    traceback = ["Traceback (most recent call last):", f'  File "{path}", line 9, in <module>', "    step()"]
    _, roles = diagnosed(tmp_path, *traceback, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB.")
    assert (f"{path}:9" in roles["Developer"].advice) == is_named
    assert "micro-batch" in roles["Developer"].advice


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (" 9%|#  | 28/296 [29:55<4:48:08, 1.5it/s][E Rank 2] Watchdog caught a timeout", "progress bars"),
        ("[rank0]: Traceback (most[rank3]: ValueError: x", "a log file of its own"),
        ("[rank0]: [rank0]: ValueError: x", "Nothing to add"),
    ],
)
def test_the_designer_sees_garbled_lines(text, advice):
    whole = {"has_output": True, "world_size": 2, "ranks_on_hosts": 2, "started_at": "2026-03-03T09:00:00"}
    assert advice in said(run_of(Cause.APPLICATION_ERROR, text=text, **whole))["Designer"].advice


@pytest.mark.parametrize("simulated", [True, False])
def test_a_simulator_s_knob_is_not_offered_to_a_real_job(simulated):
    run = run_of(Cause.DATALOADER_BOTTLENECK, share=0.5, step_s=1, slow=True, simulated=simulated)
    assert ("loader_workers=8" in said(run, playbook(run))["Performance Engineer"].advice) == simulated


def test_speed_bears_on_a_job_that_ran_out_of_time():
    assert said(run_of(Cause.TIME_LIMIT, failed=True))["Performance Engineer"].advice.startswith("Profile")
