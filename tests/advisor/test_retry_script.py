"""deploy/slurm/retry.sbatch, on a real Slurm."""

import sys
from pathlib import Path

import pytest

from tests.servers import eventually
from tests.slurm import slurm_cluster

SCRIPT = Path(__file__).parents[2] / "deploy/slurm/retry.sbatch"
# A node for the caller to exclude. It has no daemon, and only needs to be known.
SPARE = "NodeName=spare NodeAddr=127.0.0.1 Port=17003 CPUs=4 State=FUTURE"
LOSE_A_GPU = """
mkdir "$RANKSCOPE_EVIDENCE/$(hostname)"
echo "[4711.2] NVRM: Xid (PCI:0000:4c:00): $1, pid=77, name=python" > "$RANKSCOPE_EVIDENCE/$(hostname)/dmesg.txt"
exit 1
"""


@pytest.fixture(scope="module")
def slurm():
    with slurm_cluster(SPARE) as cluster:
        yield cluster


def attempts(slurm, folder, body, *options, arguments=(), **variables):
    """The host and job of each attempt, and what the script said, once the queue is empty."""
    (folder / "train.sh").write_text(f'#!/bin/sh\necho "$(hostname) $SLURM_JOB_ID" >> attempts\n{body}')
    variables["PATH"] = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    slurm.run("bash", SCRIPT, *options, "train.sh", *arguments, cwd=folder, **variables)
    # The job that would diagnose an attempt that worked stays until the scheduler's next full pass.
    queue = ("squeue", "--noheader", "--format=%r")
    eventually(lambda: set(slurm.run(*queue).stdout.split()) <= {"DependencyNeverSatisfied"}, "an empty queue")
    said = "".join(log.read_text() for log in folder.glob("rankscope-retry-*/retry.log"))
    return [line.split() for line in (folder / "attempts").read_text().splitlines()], said


def test_a_bad_host_is_left_out_beside_the_callers_own(slurm, tmp_path):
    body = f'[ "$(wc -l < attempts)" = 1 ] || exit 0\n{LOSE_A_GPU}'
    [(bad, _), (good, job)], said = attempts(slurm, tmp_path, body, "--exclude=spare", "--time=7", arguments=["79"])

    assert good != bad, said
    assert sorted(slurm.show(job, "ExcNodeList").split(",")) == [bad, "spare"]
    assert (slurm.show(job, "TimeLimit"), slurm.wait(job)) == ("00:07:00", "COMPLETED")


def test_a_fault_of_the_program_is_not_retried(slurm, tmp_path):
    ran, said = attempts(slurm, tmp_path, "python3 -c '{}[7]'")

    assert len(ran) == 1
    assert "fix_first" in said


@pytest.mark.drill
def test_retries_are_bounded_and_keep_earlier_exclusions(slurm, tmp_path):
    body = f'[ "$(wc -l < attempts)" = 1 ] && set 79 || set 94\n{LOSE_A_GPU}'
    ran, said = attempts(slurm, tmp_path, body, RANKSCOPE_RETRIES=2)

    assert len(ran) == 3, said
    assert [slurm.show(job, "ExcNodeList") for _, job in ran] == ["(null)", ran[0][0], ran[0][0]]
    assert "giving up after 3 attempts" in said


def test_a_cancelled_job_stays_cancelled(slurm, tmp_path):
    ran, said = attempts(slurm, tmp_path, 'scancel "$SLURM_JOB_ID"; sleep 60')

    assert len(ran) == 1
    assert "was cancelled" in said
