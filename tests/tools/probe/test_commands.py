"""Real servers and the real prober, on loopback."""

import asyncio
import json
import socket
from contextlib import ExitStack, suppress

import pytest

import rankscope
from rankscope_tools.probe.client import time_node
from rankscope_tools.probe.nodes import Node, read_nodes
from rankscope_tools.probe.protocol import Trial
from rankscope_tools.probe.server import MOST_CONNECTIONS
from tests.drills import further
from tests.servers import PATIENCE_S, free_port
from tests.tools.probe.probes import ProbeServer, faults, fleet, node_file, result_of, run


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with fleet(tmp_path_factory.mktemp("fleet"), {f"gpu{n}": f"127.0.0.1:{free_port()}" for n in (1, 2, 3)}) as path:
        yield path


def connect(address):
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), timeout=PATIENCE_S) as connection:
        return connection.makefile("rwb")


def ask(address, request):
    with suppress(ConnectionError), connect(address) as stream:
        stream.readline()
        stream.write(request if isinstance(request, bytes) else json.dumps(request).encode() + b"\n")
        stream.flush()
        return stream.read()
    return b""


def test_healthy_nodes_are_ok(nodes):
    done = run(nodes, "--pairwise")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "No straggler")
    assert "over 3 links" in done.stdout


@pytest.mark.parametrize("mode", [pytest.param((), id="direct"), further(("--pairwise",), id="pairwise")])
def test_a_drill_is_found_with_two_nodes_and_diagnosed_as_simulated(nodes, tmp_path, mode):
    two = node_file(tmp_path / "two.yaml", {node.name: node.address for node in read_nodes(nodes)[:2]})
    result = result_of(two, "--simulate-fault", "gpu2", "--payload", "1KiB", "--iterations", 1, *mode)
    assert faults(result) == {"gpu2": "straggler"}
    assert [node["simulated"] for node in result["nodes"]] == [False, True]

    (tmp_path / "probe.json").write_text(json.dumps(result, sort_keys=True))
    report = rankscope.diagnose(tmp_path / "probe.json")
    assert (report.verdict.cause, report.verdict.culprits[0].host, report.job.simulated) == ("straggler", "gpu2", True)
    assert result["nodes"][1]["summary"] in report.verdict.evidence[0].text


def test_a_drill_needs_a_known_name(nodes):
    done = run(nodes, "--simulate-fault", "gpu9")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no node is named 'gpu9'" in done.stderr


def test_where_no_node_answers_the_prober_is_suspected(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        ports = {"dead": free_port(), "mute": mute.getsockname()[1]}
        path = node_file(tmp_path / "nodes.yaml", {name: f"127.0.0.1:{port}" for name, port in ports.items()})
        result = result_of(path, "--timeout", 0.3, "--pairwise")
    summaries = ["dead is unreachable: connection refused.", "mute is unreachable: no answer in 0.3 s."]
    assert [node["summary"] for node in result["nodes"]] == summaries
    assert "suspect this machine" in result["notes"][0]


@pytest.mark.parametrize(
    ("greeting", "problem"),
    [(b"SSH-2.0-OpenSSH_9.2\r\n", "no probe server"), (b'{"rankscope_probe":1,"machine":"a"}\n', "stalled")],
)
def test_what_greets_and_does_not_echo_is_not_timed(greeting, problem):
    async def timing():
        writers = []

        def greet(_, writer):
            writers.append(writer)
            writer.write(greeting)

        async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
            node = Node("a", "localhost", server.sockets[0].getsockname()[1])
            found = await time_node(node, Trial.from_options("64MiB", 1, 1 if problem == "stalled" else PATIENCE_S))
            writers[0].transport.abort()
        return found

    assert problem in asyncio.run(timing()).problem


def test_a_thousand_nodes_need_few_open_files(nodes, tmp_path):
    servers = read_nodes(nodes)
    many = node_file(tmp_path / "many.yaml", {f"n{number}": servers[number % 3].address for number in range(1000)})
    result = result_of(many, "--payload", "1KiB", within=["sh", "-c", 'ulimit -n 64; exec "$@"', "sh"])
    assert (len(result["nodes"]), faults(result)) == (1000, {})


def test_a_server_tests_only_the_peers_in_its_own_file(nodes):
    first, second, _ = read_nodes(nodes)
    trial = {"payload_bytes": 1, "iterations": 1, "timeout_s": PATIENCE_S}
    assert len(json.loads(ask(first.address, trial | {"peer": second.name}))["times_s"]) == 1
    refusal = json.loads(ask(first.address, trial | {"peer": second.address, "address": second.address}))
    assert (refusal["untested"], refusal["times_s"]) == (True, [])


def test_a_server_is_bounded_survives_garbage_and_ends_cleanly(tmp_path):
    with ProbeServer(tmp_path / "log", "--port", 0) as server, ExitStack() as held:
        address = server.address
        assert address.startswith("127.0.0.1:")
        trial = {"payload_bytes": 1, "iterations": 1, "timeout_s": 1}
        too_much = [trial | {"payload_bytes": 1 << 40}, trial | {"iterations": 10**9}, trial | {"timeout_s": 1e9}]
        silent_after_asking = trial | {"timeout_s": 0.01}
        for request in (b"GET / HTTP/1.1\r\n\r\n", b"\xff\0\n", b"x" * (1 << 20), *too_much, silent_after_asking):
            assert ask(address, request) == b""

        path = node_file(tmp_path / "nodes.yaml", {"a": address, "b": address})
        assert faults(result_of(path)) == {}
        done = run(path, "--pairwise")
        assert (done.returncode, "started without --nodes" in done.stderr) == (2, True)

        busy = [
            json.loads(held.enter_context(connect(address)).readline())["busy"] for _ in range(MOST_CONNECTIONS + 1)
        ]
        assert (busy[0], busy[-1]) == (False, True)
        assert server.stop() == 0
        assert server.output == f"rankscope: probe listening on {address}\n"


def test_a_port_in_use_is_an_error(nodes, tmp_path):
    with ProbeServer(tmp_path / "log", "--port", read_nodes(nodes)[0].port) as server:
        assert server.child.wait(PATIENCE_S) == 2
        assert server.output.endswith("address already in use\n")
