"""Real jobs on this host."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import psutil
import pytest

from tests.servers import PATIENCE_S, eventually
from tests.tools.launch.launches import ODD_WORDS, TRAIN, here, launched, record_in, refusal, started

# Its child has a session of its own, as torchrun's workers do, and outlives it.
LEAVES_A_CHILD = "setsid sleep 600 >/dev/null 2>&1 & echo $! > pid.part; mv pid.part pid; wait"


def child_is_gone():
    try:
        return psutil.Process(int(Path("pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.drill
def test_torchrun_takes_its_size_from_launch(torch_python):
    torchrun = (torch_python, "-m", "torch.distributed.run", "--standalone", "--no-python")
    result = launched("--procs-per-node=3", "--", *torchrun, "sh", "-c", 'echo "$NCCL_DEBUG" > "rank$RANK"')
    assert (result["exit_code"], [path.read_text() for path in Path().glob("rank?")]) == (0, ["INFO\n"] * 3)


@pytest.mark.drill
def test_the_loop_closes_on_a_real_torchrun_job(torch_python):
    torchrun = (torch_python, "-m", "torch.distributed.run", "--standalone", TRAIN, "--loader-workers", 0)
    slow = launched("--out=slow", "--procs-per-node=2", "--add=traces", "--", *torchrun)
    assert (slow["exit_code"], slow["verdict"]["cause"], slow["job"]["world_size"]) == (1, "dataloader_bottleneck", 2)

    fast = launched("--from=slow", "--out=fast", "--set=loader_workers=4")
    assert (fast["success"]["status"], fast["success"]["experiment"]["metric"]) == ("met", "step_time_s"), fast[
        "success"
    ]
    assert record_in("fast")["job"]["command"][-2:] == ["--loader-workers", "4"]
    assert record_in("fast")["repeats"]["id"] == slow["run"]["id"]
    with tarfile.open("fast/added.tgz") as archive:
        assert (len(archive.getnames()), len(list(Path("traces").iterdir()))) == (2, 4)


def test_the_time_limit_ends_all_of_the_job():
    result = launched("--time-limit=3", "--", "sh", "-c", LEAVES_A_CHILD)
    assert (result["exit_code"], result["verdict"]["cause"], result["run"]["ending"]) == (1, "time_limit", "time_limit")
    eventually(lambda: not Path("pid").exists() or child_is_gone())


@pytest.mark.parametrize("prelude", ["", pytest.param("trap '' TERM; ", marks=pytest.mark.drill)])
def test_ctrl_c_ends_all_of_the_job_and_keeps_its_evidence(prelude):
    with started("--out=run", "--", "sh", "-c", prelude + LEAVES_A_CHILD) as process:
        eventually(Path("pid").exists)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, record_in("run")["ending"]) == (130, "interrupted")
    assert sorted(path.name for path in Path("run").iterdir()) == ["evidence.tgz", "launch.json"]
    eventually(child_is_gone)


def test_a_secret_reaches_the_job_but_not_its_folder_and_the_server_links_the_runs(server_url, monkeypatch):
    server = (f"--url={server_url}", "--submit")
    script = 'echo "$HF_TOKEN $NCCL_DEBUG" > seen; [ "$1" = size=1 ] || { echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1; }'
    monkeypatch.setenv("NCCL_DEBUG", "WARN")
    first = launched(*server, "--set=HF_TOKEN=hunter2", "--", "sh", "-c", script, "sh", "size=9")
    assert (first["verdict"]["cause"], Path("seen").read_text()) == ("gpu_out_of_memory", "hunter2 WARN\n")
    assert "hunter2" not in json.dumps([first, record_in(first["run"]["folder"])])

    again = (*server, "--from", first["run"]["server_run"], "--set=size=1")
    assert "HF_TOKEN held a secret" in refusal(*again)
    monkeypatch.setenv("HF_TOKEN", "hunter3")
    monkeypatch.delenv("NCCL_DEBUG")
    second = launched(*again)
    # The record quotes the error as a part of the command, and that is no evidence.
    assert (second["exit_code"], second["success"]["status"]) == (0, "met")
    assert Path("seen").read_text() == "hunter3 WARN\n"
    runs = json.loads(here("runs", server[0], "--format=json").stdout)["items"]
    [labels] = [run["labels"] for run in runs if run["id"] == second["run"]["server_run"]]
    assert (labels["repeats"], labels["set.size"]) == (first["run"]["server_run"], "1")

    # The server holds a copy of the record, with the command.
    shutil.rmtree("rankscope-runs")
    assert "A command is never taken from a server" in refusal(*again)


def test_a_command_that_is_not_there_leaves_nothing():
    assert refusal("--", "no-such-program") == "rankscope: no-such-program: command not found\n"
    assert not list(Path().iterdir())


def test_a_folder_with_files_is_left_alone():
    Path("notes.txt").write_text("mine")
    assert "is not empty" in refusal("--out=.", "--", "true")
    assert [path.name for path in Path().iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("on", ["local", "slurm"])
def test_a_dry_run_changes_nothing_and_its_script_keeps_arguments_as_text(on, monkeypatch):
    stand_in = Path("python").absolute()
    shown = "import json, os, sys; print(json.dumps([sys.argv, dict(os.environ)]))"
    python = sys.executable
    monkeypatch.setattr(sys, "executable", str(stand_in))
    done = here("launch", f"--on={on}", "--dry-run", f"--set=NOTE={ODD_WORDS[0]}", "--", "train", *ODD_WORDS)
    assert (done.exit_code, list(Path().iterdir())) == (0, [])

    stand_in.write_text(f"#!{python}\n{shown}")
    stand_in.chmod(0o755)
    words, variables = json.loads(subprocess.check_output(["sh", "-c", done.stdout]))
    assert words[-len(ODD_WORDS) :] == ODD_WORDS
    assert [variables[name] for name in ("NOTE", "NCCL_DEBUG", "TORCH_NCCL_DUMP_ON_TIMEOUT")] == [
        ODD_WORDS[0],
        "INFO",
        "1",
    ]
    assert not Path("made").exists()


@pytest.mark.drill
@pytest.mark.skipif(not shutil.which("mpirun") or os.geteuid(), reason="needs Open MPI, and root for a namespace")
def test_the_rank_that_died_under_mpirun_is_named(monkeypatch):
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    apart = ("unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh")  # mpirun listens on every address
    program = ("/bin/sh", "-c", '[ "victim=$OMPI_COMM_WORLD_RANK" != "$0" ] || kill -KILL $$', "victim=2")
    failed = launched("--out=failed", "--procs-per-node=3", "--", *apart, "mpirun", "--oversubscribe", *program)
    assert (failed["verdict"]["cause"], failed["verdict"]["culprits"][0]["rank"]) == ("worker_failure", 2)
    assert launched("--from=failed", "--set=victim=none")["success"]["status"] == "met"
