"""The epilogue on a real Slurm, with a real server in Slurm's namespaces."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.servers import eventually
from tests.slurm import slurm_cluster

pytestmark = pytest.mark.drill
SCRIPT = Path(__file__).parents[2] / "deploy" / "slurm" / "epilog.sh"
RANKSCOPE = Path(sys.executable).with_name("rankscope")
NOBODY = ("--uid=65534", "--gid=65534")
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"


class Site:
    def __init__(self, slurm, folder):
        self.slurm, self.folder, self.work = slurm, folder, folder / "work"

    def submit(self, script, *options):
        return self.slurm.submit(*options, "--wrap", script, cwd=self.work)

    def said(self):
        return (self.folder / "log").read_text()

    def run_of(self, job):
        run_id = eventually(lambda: re.search(rf"job {job}: \w+, submitted as run (\w+)", self.said()), f"job {job}")[1]
        fetch = f"import httpx; print(httpx.get('http://127.0.0.1:8000/api/runs/{run_id}').text)"

        def finished():
            run = json.loads(self.slurm.run(sys.executable, "-c", fetch).stdout)
            return run["status"] == "done" and run

        return eventually(finished)

    def is_quiet(self):
        return not any("epilog.sh" in command for command in self.slurm.strays())


@pytest.fixture(scope="module")
def site():
    with tempfile.TemporaryDirectory(prefix="rankscope-epilog-") as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "work").mkdir()
        (folder / "work").chmod(0o777)
        (folder / "log").touch()
        with slurm_cluster(f"EpilogSlurmctld={shutil.copy(SCRIPT, folder)}") as slurm:
            settings = {"RANKSCOPE": RANKSCOPE, "LOG_FILE": folder / "log", "SLURM_CONF": slurm.folder / "slurm.conf"}
            (folder / "epilog.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
            slurm.folder.chmod(0o755)  # another user's job must reach its script
            site = Site(slurm, folder)
            # With the server down, the job still ends, and is submitted later.
            site.early = site.submit("exit 1")
            assert slurm.wait(site.early) == "FAILED"
            slurm.run("sh", "-c", '"$0" serve --data "$1/data" >"$1/serve.log" 2>&1 &', RANKSCOPE, folder)
            yield site


def test_a_job_that_failed_while_the_server_was_away_is_submitted_later(site):
    assert site.run_of(site.early)["labels"]["state"] == "FAILED"


def test_a_failed_job_becomes_one_run_and_a_good_one_none(site):
    good = site.submit("true")
    name = "-x 'a b' $(touch ran) `touch ran`; *"
    job = site.submit(
        f"echo '{OUT_OF_MEMORY}' >&2; exit 1", *NOBODY, "-N2", f"--job-name={name}", "-o", "out %j.txt", "-e", "e$(x)%j"
    )
    run = site.run_of(job)
    assert (run["name"], run["job_id"], run["job"]["hosts"]) == (name, job, ["node01", "node02"])
    assert run["labels"] == {"job_id": job, "state": "FAILED", "nodes": "node[01-02]", "user": "nobody"}
    assert (run["cause"], run["verdict"]["evidence"][0]["file"]) == ("gpu_out_of_memory", f"slurm-{job}.err")

    variables = {
        "ID": job,
        "UID": 65534,
        "GID": 65534,
        "NAME": name,
        "NODELIST": "node[01-02]",
        "USER": "nobody",
        "EXIT_CODE2": "1:0",
    }
    site.slurm.run(
        site.folder / "epilog.sh",
        SLURM_CLUSTER_NAME="test",
        **{f"SLURM_JOB_{key}": value for key, value in variables.items()},
    )
    eventually(site.is_quiet)
    assert site.said().count(f"job {job}: FAILED, submitted as run {run['id']}") == 2
    assert f"job {good}:" not in site.said()


@pytest.mark.parametrize("through_a_link", [False, True])
def test_a_file_that_the_owner_cannot_read_is_not_sent(site, through_a_link):
    (private := site.folder / "private").write_text(OUT_OF_MEMORY)
    private.chmod(0o640)
    output = site.work / "linked.out" if through_a_link else private
    job = site.submit(f"ln -sf {private} {output}; exit 1", *NOBODY, "-o", output)
    assert [one["file"] for one in site.run_of(job)["inputs"]] == ["sacct.txt"]
    assert f"job {job}: cannot read '{output}' as user 65534" in site.said()


def test_each_task_of_an_array_stands_for_itself(site):
    job = site.submit(f"[ $SLURM_ARRAY_TASK_ID = 1 ] || {{ echo '{OUT_OF_MEMORY}'; exit 1; }}", "--array=1-2")
    assert site.run_of(job)["cause"] == "gpu_out_of_memory"  # the last task keeps the array's id
    eventually(site.is_quiet)
    assert f"job {int(job) + 1}:" not in site.said()


def test_a_job_that_is_requeued_for_a_lost_node_is_submitted(site):
    job = site.submit("echo started; sleep 600", "--nodelist=node02", "--requeue")
    eventually(lambda: (site.work / f"slurm-{job}.out").exists())
    site.slurm.run("scontrol", "update", "NodeName=node02", "State=DOWN", "Reason=test")
    assert site.run_of(job)["labels"].items() >= {"state": "REQUEUED", "nodes": "node02"}.items()
