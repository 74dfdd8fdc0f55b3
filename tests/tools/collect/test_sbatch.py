"""deploy/slurm/collect.sbatch on a real Slurm."""

import os
import sys
from pathlib import Path

import pytest

from tests.servers import eventually
from tests.slurm import NODES, slurm_cluster
from tests.tools.collect.bundles import Bundle, until

SCRIPT = Path(__file__).parents[3] / "deploy" / "slurm" / "collect.sbatch"
STEPS = 'for step in $(seq 9999); do echo "step $step loss 2.5"; sleep 0.1; done'
FAILURE = """
error='RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:4411'
[ "$SLURM_NODEID" = "$1" ] && error='ValueError: shard 17 has no labels'
for line in 'Traceback (most recent call last):' '  File "train.py", line 13, in <module>' "$error"; do
    echo "[rank$SLURM_NODEID]: $line" >&2
done
exit 1"""


@pytest.fixture(scope="module")
def slurm():
    with slurm_cluster() as cluster:
        yield cluster


def submit(slurm, folder, *arguments, options=()):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return slurm.submit("--nodes=2", *options, SCRIPT, *arguments, cwd=folder, PATH=path, GLOO_SOCKET_IFNAME="lo")


@pytest.fixture(params=["shell", pytest.param("torchrun", marks=pytest.mark.drill)])
def training(request):
    """A job of two ranks, to which a rank that is to fail may be added."""
    if request.param == "shell":
        return "--", "sh", "-c", f'[ -z "$1" ] && {{ {STEPS}; }}; {FAILURE}', "sh"
    python = request.getfixturevalue("torch_python")
    launch = f"{python} -m torch.distributed.run --nnodes=2 --node-rank=$SLURM_NODEID --master-addr=127.0.0.1"
    return "--", "sh", "-c", f'exec {launch} "$@"', "sh", Path(__file__).with_name("train.py")


def wait_for_steps(folder):
    eventually(lambda: sum("step 3 " in log.read_text() for log in folder.glob("*.parts-*/*/job/stdout.log")) == 2)


def only_bundle(slurm, folder, job):
    assert sorted(file.name for file in folder.iterdir()) == [f"rankscope-{job}.tgz", f"slurm-{job}.out"]
    eventually(lambda: not slurm.strays(), "the job's processes to end")
    return Bundle(folder / f"rankscope-{job}.tgz")


def test_the_rank_that_failed_is_named_from_the_archive(slurm, tmp_path, training):
    job = submit(slurm, tmp_path, *training, "1")
    assert slurm.wait(job) == "FAILED"
    report = only_bundle(slurm, tmp_path, job).report()
    assert "shard 17 has no labels" in report.verdict.summary
    assert [(culprit.rank, culprit.host) for culprit in report.verdict.culprits] == [(1, "node02")]
    assert (report.job.job_id, report.job.hosts) == (job, list(NODES))


def test_a_cancelled_job_leaves_a_bundle_and_no_process(slurm, tmp_path, training):
    job = submit(slurm, tmp_path, *training)
    wait_for_steps(tmp_path)
    slurm.run("scancel", job)
    assert slurm.wait(job) == "CANCELLED"
    bundle = only_bundle(slurm, tmp_path, job)
    report = bundle.report()
    assert report.verdict.cause == "preempted"
    assert "own output" not in str(report.health.next_actions)
    assert [bundle.manifest(node)["command"]["interrupted_by"] for node in NODES] == ["SIGTERM"] * 2


def test_a_signal_to_the_batch_script_reaches_the_command_which_has_all_the_jobs_cpus(slurm, tmp_path):
    script = f"trap 'echo $SLURM_CPUS_ON_NODE; exit 0' USR1; echo 'step 3 '; {until('false')}"
    job = submit(slurm, tmp_path, "--", "sh", "-c", script, options=["--cpus-per-task=3"])
    wait_for_steps(tmp_path)
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    assert slurm.wait(job) == "COMPLETED"
    bundle = only_bundle(slurm, tmp_path, job)
    assert [bundle.text("job/stdout.log", node) for node in NODES] == ["step 3 \n3\n"] * 2


@pytest.mark.drill
def test_a_time_limit_leaves_a_bundle_though_the_command_ignores_it(slurm, tmp_path):
    job = submit(slurm, tmp_path, "--", "sh", "-c", f"trap '' TERM; {STEPS}", options=["--time=1"])
    eventually(lambda: slurm.show(job, "Reason") == "TimeLimit")
    assert slurm.wait(job) == "TIMEOUT"
    assert Bundle(tmp_path / f"rankscope-{job}.tgz").report().verdict.cause == "time_limit"
    eventually(lambda: not slurm.strays(), "the job's processes to end")


@pytest.mark.drill
def test_a_node_that_dies_costs_no_evidence(tmp_path):
    with slurm_cluster() as slurm:
        job = submit(slurm, tmp_path, "--", "sh", "-c", STEPS, options=["--no-requeue"])
        wait_for_steps(tmp_path)
        # The cluster has process ids of its own, so this finds nothing outside it.
        on_node = '[ "$(nsenter -t "$pid" -u hostname)" = node02 ]'
        slurm.run(
            "sh", "-c", f'kill -KILL $(for pid in $(ps -eo pid=); do {on_node} && echo "$pid"; done)', check=False
        )
        slurm.run("scontrol", "update", "nodename=node02", "state=down", "reason=power")
        eventually((tmp_path / f"rankscope-{job}.tgz").exists)
        bundle = Bundle(tmp_path / f"rankscope-{job}.tgz")
    assert [bundle.manifest(node)["complete"] for node in NODES] == [True, False]
    assert "step 3 " in bundle.text("job/stdout.log", "node02")
    verdict = bundle.report().verdict
    assert (verdict.cause, [culprit.host for culprit in verdict.culprits]) == ("worker_failure", ["node02"])
