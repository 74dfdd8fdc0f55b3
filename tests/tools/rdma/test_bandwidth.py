"""Both ends as real processes, on loopback. Every rail's address is in 127/8."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rankscope.cli import app
from tests.servers import PATIENCE_S, eventually
from tests.tools.rdma.trees import Tree


def two_free_ports():
    while True:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


class Pair:
    def __init__(self, folder, path, stack):
        self.server, self.client = Tree(folder / "server"), Tree(folder / "client")
        self.port, self._stack, self._calls = two_free_ports(), stack, folder / "calls"
        self._calls.touch()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
        self.variables = inherited | {"PATH": str(path), "FAKE_CALLS": str(self._calls)}

    def rails(self, *names):
        for number, name in enumerate(names):
            self.server.port(name, f"127.1.{number}.1")
            self.client.port(name, f"127.1.{number}.2")

    def start(self, tree, *arguments, **variables):
        command = [sys.executable, "-m", "rankscope", "rdma", "bandwidth", *map(str, arguments)]
        command += ["--port", str(self.port), "--sysfs", str(tree.sys)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = self._stack.enter_context(subprocess.Popen(command, env=self.variables | variables, **pipes))
        self._stack.callback(process.terminate)
        return process

    def start_server(self, *arguments, **variables):
        return self.start(self.server, "server", "--host", "127.0.0.1", *arguments, **variables)

    def start_client(self, *arguments, **variables):
        return self.start(self.client, "client", "127.0.0.1", *arguments, **variables)

    def test(self, *arguments, **results):
        """The exit code, on which the ends must agree, and the result."""
        self.variables["FAKE_RESULTS"] = json.dumps(results)
        ends = self.start_client("--format", "json", *arguments), self.start_server("--format", "json")
        client, server = map(finish, ends)
        assert client[:2] == server[:2], (client, server)
        return client[0], json.loads(client[1])

    def calls(self):
        return [json.loads(line) for line in self._calls.read_text().splitlines()]


def finish(process):
    stdout, stderr = process.communicate(timeout=PATIENCE_S)
    return process.returncode, stdout, stderr


@pytest.fixture
def pair(tmp_path, fake_perftest):
    with ExitStack() as stack:
        yield Pair(tmp_path, fake_perftest, stack)


def test_each_end_uses_its_own_port_and_gid_and_the_client_calls_the_rdma_address(pair, tmp_path):
    pair.server.port("mlx5_2", "2001:db8::1", "127.1.0.1", number=2, rate=200)
    pair.client.port("bnxt_re0", "127.1.0.2", vendor="bnxt_re")
    code, result = pair.test("--out", tmp_path / "raw.txt", bnxt_re0=195)
    assert (code, result["status"]) == (0, "ok")
    assert (result["links"][0]["gbits_s"], result["links"][0]["rate_gbits_s"]) == (195, 200)
    assert "judged against the slower" in result["notes"][0]
    assert [(call["ib-dev"], call["ib-port"], call["gid-index"], call["server"]) for call in pair.calls()] == [
        ("mlx5_2", "2", "5", None),
        ("bnxt_re0", "1", "3", "127.1.0.1"),
    ]
    read = CliRunner().invoke(app, ["diagnose", str(tmp_path / "raw.txt"), "--format", "json"])
    assert json.loads(read.stdout)["inputs"][0]["formats"] == ["perftest"]


def test_every_rail_is_judged_whatever_befalls_the_others(pair):
    pair.rails("mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3")
    pair.server.port("mlx5_4", "127.1.4.1", state="1: DOWN")
    pair.client.port("mlx5_4", "127.1.4.2")
    code, result = pair.test(mlx5_0=201.5, mlx5_1="breaks", mlx5_2="no memory")
    assert (code, result["status"]) == (1, "failed")
    assert [link["status"] for link in result["links"]] == ["slow", "failed", "error", "ok", "failed"]
    for link, words in zip(result["links"], ["below 80%", "Failed status 12", "ulimit -l", "", "DOWN"], strict=True):
        assert words in (link["reason"] or "")


def test_infiniband_meets_over_ipoib_and_says_when_it_cannot(pair):
    for tree in (pair.server, pair.client):
        tree.port("mlx5_0", netdev="lo")
        tree.port("mlx5_1", netdev="absent")
    server = pair.start(pair.server, "server", "--host", "127.0.0.9")
    code, stdout, stderr = finish(pair.start(pair.client, "client", "127.0.0.9"))
    assert (code, finish(server)[0]) == (0, 0)
    assert [call["server"] for call in pair.calls() if call["server"]] == ["127.0.0.1", "127.0.0.9"]
    assert not [call for call in pair.calls() if "gid-index" in call]
    assert stdout.startswith("2 RDMA links: 2 good")
    assert "the ends met over 127.0.0.9" in " ".join(stdout.split())
    assert "BW average" in stderr


@pytest.mark.parametrize(("flags", "address"), [("--ipv6-addr", "::1"), ("", "127.0.0.1")])
def test_ipv6_rails_suit_the_version_of_perftest(pair, flags, address):
    for tree in (pair.server, pair.client):
        tree.port("ionic_0", "::1", vendor="ionic")
    pair.variables["FAKE_HELP"] = flags
    assert pair.test()[0] == 0
    assert [(call["gid-index"], "ipv6-addr" in call) for call in pair.calls()] == [("3", bool(flags))] * 2
    assert pair.calls()[1]["server"] == address


def test_a_run_that_hangs_is_a_failed_link_and_a_stray_caller_is_ignored(pair):
    pair.rails("mlx5_0")
    server = pair.start_server()

    def call():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", pair.port)) as stray:
            return stray.send(b"GET / HTTP/1.0\r\n\r\n")
        return None

    eventually(call, "the server")
    code, stdout, _ = finish(pair.start_client("--duration=1", "--timeout=0.5", FAKE_RESULTS='{"mlx5_0": "hang"}'))
    assert (code, finish(server)[0]) == (1, 1)
    assert "did not finish in time" in stdout


def test_a_cancelled_client_leaves_no_process_at_either_end(pair):
    pair.rails("mlx5_0")
    server, client = pair.start_server(), pair.start_client(FAKE_RESULTS='{"mlx5_0": "hang"}')
    eventually(lambda: len(pair.calls()) == 2, "both programs")
    client.terminate()
    assert (finish(client)[0], finish(server)[0]) == (143, 2)
    assert not [call for call in pair.calls() if Path(f"/proc/{call['pid']}").exists()]


def test_neither_end_waits_for_ever(pair):
    pair.rails("mlx5_0")
    for start, words in ((pair.start_server, "no client came"), (pair.start_client, "no server at 127.0.0.1")):
        code, _, stderr = finish(start("--timeout", "0.2"))
        assert (code, words in stderr) == (2, True)


def test_what_cannot_be_tested_is_an_error_at_once(pair):
    pair.client.port("mlx5_0")
    pair.server.port("efa_0", vendor="efa", layer="Unknown")
    for process, words in [
        (pair.start_client(PATH="/nonexistent"), "install the perftest package"),
        (pair.start_client("--device", "mlx5_9"), "no RDMA device mlx5_9; there are mlx5_0:1"),
        (pair.start_client("--out", "/nonexistent/raw.txt"), "cannot write"),
        (pair.start_server(), "EFA has no reliable connections"),
    ]:
        code, stdout, stderr = finish(process)
        assert (code, stdout, words in stderr) == (2, "", True), stderr


def test_in_a_pair_one_ends_trouble_reaches_the_other(pair):
    pair.client.port("mlx5_0")
    launch = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    ends = [pair.start(tree, "pair", RANK=str(rank), **launch) for rank, tree in enumerate([pair.server, pair.client])]
    for code, _, stderr in map(finish, ends):
        assert (code, f"no RDMA devices in {pair.server.sys}" in stderr) == (2, True)
