"""Real links between network namespaces, slowed with `tc tbf`. RANKSCOPE_DRILLS=1 adds the long drills."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from tests.servers import Process
from tests.tools.probe.probes import faults, fleet, node_file, result_of

HOSTS = {f"n{number}": f"192.0.2.{number}" for number in range(1, 5)}
ADDRESSES = {name: f"{host}:7373" for name, host in HOSTS.items()}
ROUNDS = 50


class Network:
    """Each node and the prober in a namespace, on one bridge in another. The machine's own network is not touched."""

    def __init__(self, stack, folder):
        self._pids = {}
        for name in ("switch", "prober", *HOSTS):
            command = ["unshare", "--net", "sh", "-c", "echo inside; exec sleep infinity"]
            holder = stack.enter_context(Process(command, folder / f"{name}.namespace"))
            holder.wait_for(lambda holder=holder: holder.output == "inside\n")
            self._pids[name] = holder.child.pid
        self.do("switch", "ip link add bridge0 up type bridge")
        for name, host in (HOSTS | {"prober": "192.0.2.100"}).items():
            self.do("switch", f"ip link add {name} type veth peer name eth0 netns {self._pids[name]}")
            self.do("switch", f"ip link set {name} master bridge0 up")
            for command in (f"ip address add {host}/24 dev eth0", "ip link set eth0 up", "ip link set lo up"):
                self.do(name, command)

    def within(self, name):
        return ["nsenter", f"--target={self._pids[name]}", "--net"]

    def do(self, name, command):
        subprocess.run([*self.within(name), *command.split()], check=True)

    @contextmanager
    def slowed(self, name, rate="100mbit", towards=None):
        """What this node sends: all of it, or only that to one other."""
        tbf = f"tbf rate {rate} burst 128kb latency 500ms"
        if towards:
            self.do(name, "tc qdisc add dev eth0 root handle 1: htb")  # what no filter takes passes unshaped
            self.do(name, "tc class add dev eth0 parent 1: classid 1:1 htb rate 10gbit quantum 60000")
            self.do(name, f"tc qdisc add dev eth0 parent 1:1 {tbf}")
            self.do(name, f"tc filter add dev eth0 parent 1: protocol ip u32 match ip dst {HOSTS[towards]} flowid 1:1")
        else:
            self.do(name, f"tc qdisc add dev eth0 root {tbf}")
        try:
            yield
        finally:
            self.do(name, "tc qdisc del dev eth0 root")

    def probe(self, *arguments, nodes=None, on="prober"):
        return result_of(nodes or self.nodes, *arguments, within=self.within(on))


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    trial = "nsenter --version && ip link add bridge0 type bridge && ip link add v type veth peer name w && tc qdisc add dev v root handle 1: htb && tc filter add dev v parent 1: u32 match u32 0 0 && tc qdisc add dev w root tbf rate 1mbit burst 8kb latency 1s"
    if subprocess.run(["sh", "-c", 'unshare --net sh -c "$0"', trial], capture_output=True).returncode:
        pytest.skip("needs root, iproute2, and a kernel with network namespaces, veth, htb, u32 and tbf")
    folder = tmp_path_factory.mktemp("network")
    with ExitStack() as stack:
        network = Network(stack, folder)
        network.nodes = stack.enter_context(fleet(folder, ADDRESSES, network.within))
        yield network


@contextmanager
def busy_cores(folder, wanted=True):
    with ExitStack() as stack:
        for number in range(2 * len(os.sched_getaffinity(0)) * wanted):
            stack.enter_context(Process([sys.executable, "-c", "while True: pass"], folder / f"busy{number}"))
        yield


def test_a_slowed_node_is_found(network):
    with network.slowed("n2"):
        assert faults(network.probe("--iterations", 2)) == {"n2": "straggler"}


def test_a_slowed_link_is_a_link_and_not_a_node(network):
    with network.slowed("n2", towards="n4"):
        assert faults(network.probe("--pairwise", "--iterations", 2)) == {"n2-n4": "slow"}


@pytest.mark.drill
def test_a_node_too_slow_to_finish_in_time_is_a_straggler_and_not_dead(network):
    with network.slowed("n3", "4mbit"):
        assert faults(network.probe("--timeout", 1)) == {"n3": "straggler"}


def test_the_probers_own_node_makes_no_other_a_straggler(network):
    with network.slowed("n1"):
        result = network.probe("--iterations", 2, on="n1")
    assert faults(result) == {}
    assert [node["name"] for node in result["nodes"] if not node["compared"]] == ["n1"]


@pytest.mark.drill
def test_a_slow_link_that_all_share_blames_none_and_hides_none(network, tmp_path):
    addresses = {f"alias{number}": ADDRESSES[f"n{1 + number % 3}"] for number in range(60)} | {"n4": ADDRESSES["n4"]}
    nodes = node_file(tmp_path / "many.yaml", addresses)
    with network.slowed("prober", "1gbit"):
        assert faults(network.probe(nodes=nodes)) == {}
        with network.slowed("n4"):
            assert faults(network.probe(nodes=nodes)) == {"n4": "straggler"}


@pytest.mark.drill
@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize("mode", [(), ("--pairwise",)], ids=["direct", "pairwise"])
def test_healthy_rounds_raise_no_alarm(network, tmp_path, mode, busy):
    with busy_cores(tmp_path, busy):
        found = Counter(fault for _ in range(ROUNDS) for fault in faults(network.probe(*mode)).items())
    assert found == {}


@pytest.mark.drill
@pytest.mark.parametrize("mode", [(), ("--pairwise",)], ids=["direct", "pairwise"])
@pytest.mark.parametrize(("size", "slow"), [(2, 1), (3, 1), (3, 2), (4, 2), (4, 3)])
def test_slow_nodes_are_found_however_many_on_busy_cores(network, tmp_path, mode, size, slow):
    names = list(HOSTS)[:size]
    nodes = node_file(tmp_path / "some.yaml", {name: ADDRESSES[name] for name in names})
    with busy_cores(tmp_path), ExitStack() as stack:
        for name in names[:slow]:
            stack.enter_context(network.slowed(name))
        assert faults(network.probe(*mode, nodes=nodes)) == dict.fromkeys(names[:slow], "straggler")
