"""deploy/lab/network-fault/inject.sh with the real tc, in a network namespace of the test's own."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.servers import PATIENCE_S, Process
from tests.tools.probe.probes import faults, node_file
from tests.tools.probe.test_drills import ADDRESSES, HOSTS, Network

SCRIPT = Path(__file__).parents[2] / "deploy/lab/network-fault/inject.sh"
WIRE = "ip link add eth0 up type veth peer name far && ip link set far up && ip route add default dev eth0"
THEIRS = "tc qdisc replace dev eth0 root handle 1: tbf rate 1mbit burst 8kb latency 1s"


class Host:
    def __init__(self, within, folder):
        self.within, self._log = within, folder / "inject.log"

    def do(self, command):
        return subprocess.run([*self.within, *command.split()], capture_output=True, text=True, check=True).stdout

    def qdiscs(self):
        return self.do("tc qdisc show dev eth0")

    def inject(self, **variables):
        environment = os.environ | {"FAULT": "rate=100mbit", "DURATION_S": "600", "INTERFACE": ""} | variables
        # A shell cannot trap a signal that it inherits ignored, as under nohup.
        command = [*self.within, "env", "--default-signal", "sh", SCRIPT]
        return Process(command, self._log, env=environment)


@pytest.fixture
def host(tmp_path):
    if subprocess.run(["sh", "-c", 'unshare --net sh -c "$0"', f"{WIRE} && {THEIRS}"], capture_output=True).returncode:
        pytest.skip("needs root, iproute2, and a kernel with network namespaces, veth and tbf")
    command = ["unshare", "--net", "sh", "-c", f"{WIRE} && echo inside && exec sleep infinity"]
    with Process(command, tmp_path / "namespace.log") as holder:
        holder.wait_for(lambda: holder.output == "inside\n")
        yield Host(["nsenter", f"--target={holder.child.pid}", "--net"], tmp_path)


def test_it_undoes_itself_when_the_time_is_up(host):
    before = host.qdiscs()
    with host.inject(DURATION_S="1") as fault:
        assert fault.child.wait(PATIENCE_S) == 0
    assert "Injected rate=100mbit on eth0" in fault.output and "Undone" in fault.output
    assert host.qdiscs() == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_it_undoes_itself_at_a_signal_and_leaves_ingress_alone(host, number):
    subprocess.run([*host.within, "tc", "qdisc", "add", "dev", "eth0", "ingress"], capture_output=True)  # if it can
    before = host.qdiscs()
    with host.inject() as fault:
        fault.wait_for(lambda: "Injected" in fault.output)
        assert "rate 100Mbit" in host.qdiscs()
        fault.child.send_signal(number)
        assert fault.child.wait(PATIENCE_S) > 128
    assert host.qdiscs() == before


def test_it_does_not_replace_anothers_qdisc(host):
    host.do(THEIRS)
    before = host.qdiscs()
    with host.inject() as fault:
        assert fault.child.wait(PATIENCE_S) == 2
    assert "left alone" in fault.output
    assert host.qdiscs() == before


def test_it_does_not_remove_one_that_took_the_place_of_its_own(host):
    with host.inject() as fault:
        fault.wait_for(lambda: "Injected" in fault.output)
        host.do(THEIRS)
        theirs = host.qdiscs()
    assert "Nothing to undo" in fault.output
    assert host.qdiscs() == theirs


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"DURATION_S": "infinity"}, "DURATION_S must be"),
        ({"DURATION_S": "3601"}, "DURATION_S must be"),
        ({"FAULT": "slow"}, "FAULT must be"),
        ({"FAULT": "rate=fast"}, "Could not add rate=fast"),
        ({"INTERFACE": "eth9"}, "Cannot read the qdiscs of eth9"),
    ],
)
def test_a_bad_setting_changes_nothing(host, variables, said):
    before = host.qdiscs()
    with host.inject(**variables) as fault:
        assert fault.child.wait(PATIENCE_S) == 2
    assert said in fault.output
    assert host.qdiscs() == before


@pytest.mark.drill
def test_the_probe_names_the_slowed_node_and_then_none(host, tmp_path):
    """`host` is here for its skip."""
    with ExitStack() as stack:
        network = Network(stack, tmp_path)
        for name, address in HOSTS.items():
            serve = [*network.within(name), sys.executable, "-m", "rankscope", "probe", "serve", "--host", address]
            server = stack.enter_context(Process(serve, tmp_path / f"{name}.log"))
            server.wait_for(lambda server=server: "listening" in server.output)
        nodes = node_file(tmp_path / "nodes.yaml", ADDRESSES)
        with Host(network.within("n2"), tmp_path).inject(INTERFACE="eth0") as fault:
            fault.wait_for(lambda: "Injected" in fault.output)
            assert faults(network.probe(nodes=nodes)) == {"n2": "straggler"}
        assert faults(network.probe(nodes=nodes)) == {}
