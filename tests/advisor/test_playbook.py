import subprocess

import pytest

import rankscope
from rankscope_advisor.playbook import playbook
from rankscope_advisor.playbook_files import built_in
from rankscope_catalog.blamed import HOST_FAULTS
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Culprit, Input
from tests.advisor.advising import HOSTS, WHOLE, check_commands, check_filled, diagnosis
from tests.labelled import CASES

JOBS = (
    {},
    {"hosts": [], "gpu_vendor": "amd"},
    {"simulated": True},
    {"scheduler": "slurm"},
    {"scheduler": "slurm", "job_id": "88", "hosts": [], "gpu_vendor": "amd"},
    {"scheduler": "kubernetes", "namespace": "ml"},
    {"scheduler": "kubernetes", "hosts": [], "gpu_vendor": "amd"},
)
PROBED = {"file": "probe.json", "inputs": [Input(file="probe.json", state="read", formats=["rankscope-probe"])]}


def commands(*arguments, **options):
    return "\n".join(step.command for step in playbook(diagnosis(*arguments, **options)))


def test_every_cause_has_steps_whatever_is_known():
    seen = []
    for cause in Cause:
        for job in JOBS:
            for culprits in ([], [WHOLE], [Culprit(pod="train-1")], [Culprit(host=host) for host in HOSTS]):
                for confidence in ("high", "low"):
                    found = diagnosis(cause, *culprits, confidence=confidence, **job)
                    check_filled(found, steps := playbook(found))
                    seen += steps
    check_commands(step.command for step in seen)


def test_every_job_of_the_corpus_gets_a_playbook(tmp_path):
    seen = []
    for number, case in enumerate(CASES):
        report = rankscope.diagnose(case.write(tmp_path / str(number)))
        check_filled(report, report.playbook)
        seen += report.playbook
        if report.verdict.cause in HOST_FAULTS and not report.job.simulated:
            pasted = "\n".join(step.command for step in report.playbook)
            for host in {culprit.host for culprit in report.verdict.culprits} - {None, "localhost"}:
                assert host.split(".")[0] in pasted, case.id
    check_commands(step.command for step in seen)


def test_looking_comes_before_changing_and_every_bad_host_is_drained():
    steps = playbook(diagnosis(Cause.GPU_LOST, WHOLE, Culprit(host="gpu2.example.org"), scheduler="slurm"))
    reads = [step.guardrail == "It only reads." for step in steps]

    assert reads == sorted(reads, reverse=True)
    [drain] = [step for step in steps if "DRAIN" in step.command]
    assert drain.command == "scontrol update NodeName=gpu5,gpu2 State=DRAIN Reason=rankscope:gpu_lost"
    assert drain.disruptive


def test_each_host_is_asked_about_its_own_gpus():
    pasted = commands(Cause.GPU_MEMORY_ERROR, WHOLE, Culprit(host="gpu2", gpu=1), Culprit(host="gpu2", gpu=7), xid=95)

    assert "ssh -t gpu5 'sudo nvidia-smi --gpu-reset -i 0000:4c:00.0'" in pasted
    assert "ssh -t gpu2 'sudo nvidia-smi --gpu-reset -i 1; sudo nvidia-smi --gpu-reset -i 7'" in pasted


def test_a_pod_on_an_unknown_node_is_asked_where_it_runs():
    pasted = commands(Cause.GPU_LOST, Culprit(host="train-1", pod="train-1"), scheduler="kubernetes", namespace="ml")

    assert 'node/"$(kubectl -n ml get pod train-1 -o jsonpath={.spec.nodeName})"' in pasted
    assert "cordon" not in pasted


@pytest.mark.parametrize(
    ("cause", "xid", "expected"),
    [
        (Cause.GPU_LOST, 79, {"cordon", "reboot"}),
        (Cause.GPU_LOST, 119, {"cordon", "--gpu-reset"}),
        (Cause.GPU_MEMORY_ERROR, 95, {"cordon", "--gpu-reset"}),
        (Cause.GPU_MEMORY_ERROR, 94, set()),
        (Cause.KERNEL_FAULT, 31, set()),
    ],
)
def test_xid_actions_follow_the_catalog(cause, xid, expected):
    pasted = commands(cause, WHOLE, xid=xid, scheduler="kubernetes")
    assert {action for action in ("cordon", "reboot", "--gpu-reset") if action in pasted} == expected


@pytest.mark.parametrize(("codes", "xid", "action"), [((94,), 94, "retry"), ((94, 95), 95, "exclude_and_retry")])
def test_the_gravest_xid_of_a_log_decides(codes, xid, action, tmp_path):
    (tmp_path / "gpu5").mkdir()
    lines = (f"[{100 + 9 * n}.0] NVRM: Xid (PCI:0000:4c:00): {code}, pid=7\n" for n, code in enumerate(codes))
    (tmp_path / "gpu5/dmesg.txt").write_text("".join(lines))

    report = rankscope.diagnose(tmp_path)

    assert (report.findings[0].xid, report.retry.action) == (xid, action)


def test_only_a_fault_of_the_host_drains_it():
    drains = {cause for cause in Cause if "State=DRAIN" in commands(cause, WHOLE, scheduler="slurm", job_id="8")}
    assert drains == HOST_FAULTS
    assert Cause.APPLICATION_ERROR not in drains


@pytest.mark.parametrize("cause", [Cause.STRAGGLER, Cause.LINK_FAILURE])
def test_what_the_probe_found_gets_network_steps(cause):
    steps = playbook(diagnosis(cause, Culprit(host="gpu5"), scheduler="slurm", **PROBED))
    pasted = "\n".join(step.command for step in steps)

    assert "rankscope probe run" in pasted
    assert not any(word in pasted for word in ("nvidia-smi", "infiniband", "DRAIN"))
    check_commands([pasted])


def test_no_step_sets_a_timeout():
    assert not [step.id for step in built_in() if "TIMEOUT=" in str(step).replace("DUMP_ON_TIMEOUT=", "")]


@pytest.mark.parametrize("name", ["a; touch x", "-oProxyCommand=x", "$(id)", "gpu[1-9]", "a,b", "a\nb", "a'b"])
@pytest.mark.parametrize("scheduler", [None, "slurm", "kubernetes"])
def test_a_name_that_is_no_name_stays_out_of_commands(name, scheduler):
    hostile = Culprit(host=name, pod=name + "x", nic=name, pci=name)
    job = {"hosts": [name], "job_id": name, "namespace": name, "scheduler": scheduler}
    for cause in Cause:
        assert commands(cause, hostile, **job) == commands(cause, Culprit(), hosts=[], scheduler=scheduler)


@pytest.mark.parametrize("host", ["ALL", "all.example.org", "localhost", "10.0.0.7"])
def test_a_name_that_slurm_reads_otherwise_is_not_drained(host):
    assert "NodeName" not in commands(Cause.GPU_LOST, Culprit(host=host), scheduler="slurm")


@pytest.mark.parametrize("name", ["-n", "a b; $(touch x).log", "it's `touch x` {{host}}"])
def test_a_files_name_stays_text(name, tmp_path):
    (tmp_path / name).write_text("".join(f"line {number}\n" for number in range(1, 99)))
    step = playbook(diagnosis(Cause.APPLICATION_ERROR, file=name))[0]

    shown = subprocess.run(["bash", "-c", step.command], cwd=tmp_path, capture_output=True, text=True, check=True)

    assert "line 50" in shown.stdout
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_slow_job_with_no_cause_is_profiled():
    assert "torch.profiler" in commands(Cause.INCONCLUSIVE, confidence="low", slow=True)
    assert "torch.profiler" not in commands(Cause.INCONCLUSIVE, confidence="low")


@pytest.mark.parametrize("checkpoint", [None, "iter_900"])
def test_a_job_that_would_meet_its_time_limit_again_is_not_requeued(checkpoint):
    pasted = commands(Cause.TIME_LIMIT, scheduler="slurm", job_id="8", last_checkpoint=checkpoint)
    assert ("scontrol requeue" in pasted) == bool(checkpoint)


@pytest.mark.parametrize("transport", [None, "Socket", "IB", "IBext", "AWS Libfabric"])
def test_a_job_that_has_rdma_keeps_its_network_plugin(transport):
    pasted, on_sockets = commands(Cause.RDMA_NOT_USED, transport=transport), transport in (None, "Socket")
    assert ("NCCL_NET=IB" in pasted, "unset NCCL_NET_GDR_LEVEL" in pasted) == (on_sockets, not on_sockets)
