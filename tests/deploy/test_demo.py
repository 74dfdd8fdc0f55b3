"""examples/closed_loop.py, which scripts/demo runs."""

import json
import os
import re
import select
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

from examples import closed_loop
from tests import kubernetes
from tests.servers import PATIENCE_S, Process


@pytest.fixture
def demo(tmp_path):
    """Run by a user who has a cluster and a deployment. Neither may hear from it, and it must leave nothing behind."""
    kubernetes.program("kube-apiserver")
    (scratch := tmp_path / "tmp").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        url = f"http://127.0.0.1:{theirs.getsockname()[1]}"
        config = {
            "clusters": [{"name": "real", "cluster": {"server": url}}],
            "users": [{"name": "real", "user": {}}],
            "contexts": [{"name": "real", "context": {"cluster": "real", "user": "real"}}],
            "current-context": "real",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        variables = {"KUBECONFIG": str(tmp_path / "config"), "RANKSCOPE_NOTIFY": url, "TMPDIR": str(scratch)}
        command, root = [sys.executable, "-m", "examples.closed_loop"], Path(__file__).parents[2]
        with Process(command, tmp_path / "log", cwd=root, env=os.environ | variables, process_group=0) as process:
            process.wait_for(lambda: "turns hot" in process.output)
            process.servers = psutil.Process(process.child.pid).children()
            yield process
        assert select.select([theirs], [], [], 0)[0] == []
    assert [server.is_running() for server in process.servers] == [False] * 3
    assert list(scratch.iterdir()) == []


def test_the_loop_closes(demo):
    assert demo.child.wait(PATIENCE_S) == 0, demo.output
    story = ["SIMULATED", "sim-node2 CORDONED", "NodeHeld", r"\[simulated\]", "cools", "NodeReleased", "loop closed"]
    assert re.search(".*".join(story), demo.output, re.DOTALL), demo.output


@pytest.mark.drill
@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_it_cleans_up_at_a_signal(demo, send, number):
    send(demo.child.pid, number)
    assert demo.child.wait(PATIENCE_S) == 128 + number
    assert "Traceback" not in demo.output


@pytest.mark.drill
def test_it_fails_when_the_loop_does_not_close(demo):
    [server] = [one for one in demo.servers if "serve" in one.cmdline()]
    server.kill()
    assert demo.child.wait(PATIENCE_S) == 1
    assert "The loop did not close" in demo.output


def test_it_says_how_to_get_a_missing_program(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(kubernetes, "_PROGRAMS", tmp_path)
    monkeypatch.setattr(sys, "argv", ["demo"])
    assert closed_loop.main() == 2
    assert re.search(r"found no etcd.*micromamba create", capsys.readouterr().err, re.DOTALL)
