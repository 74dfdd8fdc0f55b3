"""The shipped batch scripts, on a real Slurm."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.slurm import NODES, slurm_cluster

SCRIPTS = Path(__file__).parents[3] / "deploy/slurm"


@pytest.fixture(scope="module")
def slurm():
    with slurm_cluster() as cluster:
        yield cluster


@pytest.mark.parametrize(
    ("launcher", "result", "status", "code"), [("srun", 120, "slow", 1), ("torchrun", "no memory", "error", 2)]
)
def test_one_sbatch_gives_one_result_and_its_exit_code(slurm, tree, fake_perftest, launcher, result, status, code):
    path = f"{fake_perftest}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    if not shutil.which(launcher, path=path):
        pytest.skip(f"needs {launcher}")
    for number in range(2):
        tree.port(f"mlx5_{number}", f"127.1.{number}.1")
    job = slurm.submit(
        *("--output=out", "--error=err", SCRIPTS / f"rdma-bandwidth-{launcher}.sbatch"),
        *("--sysfs", tree.sys, "--format", "json"),
        cwd=tree.root,
        PATH=path,
        FAKE_CALLS=tree.root / "calls",
        FAKE_RESULTS=json.dumps({"mlx5_1": result}),
    )
    slurm.wait(job)
    assert slurm.show(job, "ExitCode") == f"{code}:0", (tree.root / "err").read_text()
    printed = json.loads((tree.root / "out").read_text())
    assert (printed["server"], printed["client"]) == NODES
    assert [link["status"] for link in printed["links"]] == ["ok", status]
    assert not slurm.strays()
