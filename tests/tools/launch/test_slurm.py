"""`launch --on slurm`, on a real Slurm."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.servers import eventually
from tests.slurm import NODES, slurm_cluster
from tests.tools.launch.launches import LAUNCH, TRAIN, record_in


@pytest.fixture(scope="module")
def slurm():
    with slurm_cluster() as cluster:
        yield cluster


def launch(slurm, *arguments, before=(), **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    words = [*before, *LAUNCH, "--format=json", *map(str, arguments)]
    done = slurm.run(*words, cwd=Path.cwd(), check=False, PATH=path, **variables)
    eventually(lambda: not slurm.run("squeue", "--noheader").stdout and not slurm.strays(), "nothing to be left")
    return (json.loads(done.stdout) if done.stdout else {}) | {"exit_code": done.returncode, "stderr": done.stderr}


def fails_on_its_second_node(slurm, python, *options):
    torchrun = (python, "-m", "torch.distributed.run", *options, TRAIN, "--batch-size", 16, "--loader-workers=4")
    result = launch(slurm, "--on=slurm", "--nodes=2", "--out=run", "--", *torchrun)
    assert "shard 17 holds fewer than 16" in result["verdict"]["summary"], result["stderr"]
    assert "rank 1 of 2" in result["stderr"]
    assert sorted(path.name for path in Path("run").iterdir()) == ["evidence.tgz", "launch.json"]
    return result


def test_each_node_learns_its_rank_and_where_to_meet(slurm):
    script = 'echo "$PET_NODE_RANK/$PET_NNODES $PET_MASTER_ADDR $NCCL_DEBUG $0" > "$SLURMD_NODENAME"'
    result = launch(slurm, "--on=slurm", "--nodes=2", "--", "sh", "-c", script, "$(id)")
    assert (result["exit_code"], result["run"]["ending"]) == (0, "succeeded")
    assert [Path(node).read_text() for node in NODES] == [f"{rank}/2 {NODES[0]} INFO $(id)\n" for rank in range(2)]


@pytest.mark.drill
def test_torchrun_meets_across_two_nodes_and_its_culprit_is_named(slurm, torch_python):
    result = fails_on_its_second_node(slurm, torch_python)
    assert [(culprit["rank"], culprit["host"]) for culprit in result["verdict"]["culprits"]] == [(1, NODES[1])]
    assert (result["exit_code"], result["job"]["job_id"]) == (1, result["run"]["job_id"])


@pytest.mark.drill
def test_the_loop_closes_with_the_c10d_rendezvous(slurm, torch_python):
    fails_on_its_second_node(slurm, torch_python, "--rdzv-backend=c10d")
    result = launch(slurm, "--from=run", "--set=batch_size=1")
    assert result["success"]["status"] == "met", result["stderr"]


def test_a_job_that_can_never_start_says_why(slurm):
    result = launch(slurm, "--on=slurm", "--nodes=3", "--", "true")
    assert (result["exit_code"], result["verdict"]["cause"]) == (1, "not_started")
    assert "Partition" in result["verdict"]["summary"]


def test_a_job_that_slurm_refuses_leaves_nothing(slurm):
    result = launch(slurm, "--on=slurm", "--", "true", SBATCH_PARTITION="nowhere")
    assert (result["exit_code"], list(Path().iterdir())) == (2, [])
    assert "Slurm refused the job: invalid partition specified: nowhere" in result["stderr"]


@pytest.mark.drill
def test_ctrl_c_cancels_the_job(slurm):
    script = '(until [ -e running ]; do sleep 0.1; done; kill -INT $$) & exec "$@"'
    job = ("--set", f"exclude={NODES[0]}", "--", "sh", "-c", "hostname > running; exec sleep 600")
    result = launch(slurm, "--on=slurm", "--out=run", *job, before=("sh", "-c", script, "sh"))
    assert (result["exit_code"], Path("running").read_text().strip()) == (130, NODES[1])
    assert slurm.show(record_in("run")["job_id"], "JobState") == "CANCELLED"


@pytest.mark.drill
def test_a_job_that_waits_too_long_is_withdrawn(slurm):
    slurm.run("scontrol", "update", "partition=main", "state=down")
    try:
        result = launch(slurm, "--on=slurm", "--time-limit=3", "--", "true")
    finally:
        slurm.run("scontrol", "update", "partition=main", "state=up")
    assert result["verdict"]["cause"] == "not_started"
    assert "PartitionDown" in result["verdict"]["summary"]


@pytest.mark.drill
def test_a_command_that_the_nodes_lack_did_not_start(slurm):
    result = launch(slurm, "--on=slurm", "--nodes=2", "--", "no-such-program")
    assert result["verdict"]["cause"] == "not_started", result["verdict"]


@pytest.mark.drill
@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_mpirun_fills_the_allocation(slurm):
    program = ("/bin/sh", "-c", 'echo "$(hostname) $NCCL_DEBUG" > "rank$OMPI_COMM_WORLD_RANK"')
    job = ("--nodes=2", "--procs-per-node=2", "--", "mpirun", "--allow-run-as-root", "--bind-to", "none", *program)
    result = launch(slurm, "--on=slurm", *job, OMPI_MCA_oob_tcp_if_include="lo")
    assert result["exit_code"] == 0, result["stderr"]
    assert [Path(f"rank{rank}").read_text() for rank in range(4)] == [f"{node} INFO\n" for node in sorted(NODES * 2)]


@pytest.mark.drill
def test_slurm_keeps_the_time_limit(slurm):
    assert launch(slurm, "--on=slurm", "--time-limit=60", "--", "sleep", 600)["verdict"]["cause"] == "time_limit"
