"""Runs the README's commands as typed, one after the other, in a copy of what they need."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.contract.manual import README, ROOT, shell_lines
from tests.servers import PATIENCE_S, Rankscope

# The exit code, and a piece of what it prints.
EXPECTED = {
    "scripts/example": (0, "gpu_lost: A GPU stopped answering"),
    "rankscope diagnose examples/gpu-lost": (1, "rank 6, host node07, GPU 2"),
    "rankscope simulate --scenario straggler": (0, "straggler: "),
    "rankscope submit examples/gpu-lost --wait": (1, "rank 6, host node07, GPU 2"),
}
SERVE = "rankscope serve"
# What needs a network, an engine or a cluster, with the file and the words in it that run it or its like.
COVERED_ELSEWHERE = {
    "scripts/test": (".github/workflows/ci.yml", "run: scripts/test"),
    "scripts/demo": ("tests/deploy/test_demo.py", "def test_the_loop_closes("),
    "docker compose up": ("tests/deploy/test_compose.py", "def test_each_service_takes_its_command_and_variables("),
    "rankscope serve --kubernetes --guard kubernetes": (
        "tests/live/test_whole_cluster.py",
        "def test_a_failed_job_is_diagnosed_and_its_node_cordoned",
    ),
}
COMMANDS = [shlex.join(shlex.split(line.removesuffix("&"))) for line in shell_lines(README)]


@pytest.fixture
def clone(tmp_path):
    """Its scripts set nothing up, since that downloads: they use the tests' environment."""
    for name in ("examples", "scripts"):
        shutil.copytree(ROOT / name, tmp_path / "clone" / name)
    (tmp_path / "clone/scripts/setup.sh").write_text("set_up() { :; }\n")
    return tmp_path / "clone"


def test_every_command_is_accounted_for():
    assert set(COMMANDS) == {SERVE, *EXPECTED, *COVERED_ELSEWHERE}


@pytest.mark.parametrize("command", COVERED_ELSEWHERE)
def test_what_cannot_run_here_runs_elsewhere(command):
    file, words = COVERED_ELSEWHERE[command]
    assert words in (ROOT / file).read_text()


def test_the_commands_work_in_their_order(clone, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RANKSCOPE_")}
    environment |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}
    environment["RANKSCOPE_URL"] = "http://127.0.0.1:0"  # so that a client before `serve` finds nobody's server
    with ExitStack() as stack:
        for command in COMMANDS:
            if command == SERVE:  # on a free port, with a home of its own
                environment["RANKSCOPE_URL"] = stack.enter_context(Rankscope(tmp_path)).url
            elif command in EXPECTED:
                done = subprocess.run(
                    command, shell=True, cwd=clone, env=environment, capture_output=True, text=True, timeout=PATIENCE_S
                )
                code, words = EXPECTED[command]
                assert (done.returncode, words in done.stdout) == (code, True), f"{command}\n{done.stdout}{done.stderr}"
