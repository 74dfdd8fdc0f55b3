"""A simulated GPU turns hot, its node is cordoned, it cools, and the node is released. Run it with scripts/demo.

It starts an etcd and a kube-apiserver of its own, on loopback, and reads no kubeconfig of yours.
Exits 0 if the loop closed, 1 if it did not, and 2 if a program is missing.
"""

import argparse
import os
import signal
import sys
import textwrap
import time
from contextlib import ExitStack

import httpx
import pytest

from rankscope_simulator.exporter import SimulatedExporter
from tests.kubernetes import kubernetes_cluster, program
from tests.servers import PATIENCE_S, Rankscope
from tests.shipped_rbac import shipped_kubeconfig

NODES, HOT_NODE, HOT_GPU = ("sim-node1", "sim-node2", "sim-node3"), "sim-node2", 5
INTERVAL_S, RELEASE_AFTER_S = 0.5, 2
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_HOW_TO_GET = """\
The demo needs etcd, kube-apiserver and kubectl, on PATH or in .venv/kubernetes/bin, and found no {name}.
With micromamba, or with conda in its place:

  micromamba create --prefix "$PWD/.venv/kubernetes" --override-channels --channel conda-forge \\
    kubernetes-server=1.34 kubernetes-client=1.34 etcd"""


class Demo:
    """Whatever it says of rankscope or Kubernetes it has just read from their APIs."""

    def __init__(self, stack, cluster):
        self._cluster, self._began = cluster, time.monotonic()
        self._exporters = {name: stack.enter_context(SimulatedExporter(name, 8)) for name in NODES}
        for name in NODES:
            cluster.add_node(name, labels={"nvidia.com/gpu.present": "true"})
        os.environ["KUBECONFIG"] = str(shipped_kubeconfig(cluster, "rankscope-guardian"))
        os.environ["no_proxy"] = "127.0.0.1"
        flags = [word for name, one in self._exporters.items() for word in ("--dcgm", f"{name}={one.url}")]
        flags += ["--interval", INTERVAL_S, "--guard", "kubernetes", "--enforce", "--release-after", RELEASE_AFTER_S]
        self._say("demo", f"As the account in deploy/kubernetes/rbac/guardian.yaml: rankscope serve {_words(flags)}")
        self.server = stack.enter_context(Rankscope(cluster.folder, *flags))
        self._api = stack.enter_context(httpx.Client(timeout=PATIENCE_S, trust_env=False))

    def run(self):
        self._api.base_url = self.server.ready().url
        self._until("every node to be healthy", lambda: all(self._state(name) == "healthy" for name in NODES))
        self._show_gpu()
        self._show_nodes(cordoned=[])

        self._say("demo", f"GPU {HOT_GPU} of {HOT_NODE} turns hot.")
        self._exporters[HOT_NODE].set(HOT_GPU, "hot")
        self._until("the cordon", self._cordoned)
        self._show_nodes(cordoned=[HOT_NODE])
        self._show_event("Warning")
        self._until("the API to show the hold", lambda: self._state(HOT_NODE) == "held")
        self._show_gpu()

        self._say("demo", f"The GPU cools. It must stay cool for {RELEASE_AFTER_S} s.")
        self._exporters[HOT_NODE].set(HOT_GPU, None)
        self._until("the release", lambda: HOT_NODE not in self._cordoned())
        self._show_nodes(cordoned=[])
        self._show_event("Normal")
        self._until("the API to show the release", lambda: self._state(HOT_NODE) == "healthy")
        self._show_gpu()

    def _until(self, what, condition):
        try:
            return self.server.wait_for(condition)
        except AssertionError:
            raise AssertionError(f"waited in vain for {what}") from None

    def _cordoned(self):
        return [name for name in NODES if self._cluster.node(name)["spec"].get("unschedulable")]

    def _state(self, name):
        return self._api.get(f"/api/nodes/{name}").json().get("state")

    def _show_gpu(self):
        node = self._api.get(f"/api/nodes/{HOT_NODE}").raise_for_status().json()
        [gpu] = [gpu for gpu in node["gpus"] if gpu["index"] == HOT_GPU]
        readings = f"{gpu['temperature_c']:.0f} C and {gpu['sm_clock_mhz']:,.0f} MHz"
        label = " [simulated]" * node["simulated"]
        self._say("rankscope", f"{HOT_NODE} is {node['state']}. GPU {HOT_GPU} was last at {readings}{label}.")

    def _show_nodes(self, cordoned):
        found = self._cordoned()
        states = (f"{name} {'CORDONED' if name in found else 'schedulable'}" for name in NODES)
        self._say("kubernetes", ", ".join(states))
        assert found == cordoned, f"expected these nodes to be cordoned: {cordoned}"

    def _show_event(self, kind):
        query = {"fieldSelector": f"involvedObject.name={HOT_NODE},type={kind}"}
        events = self._until("an Event", lambda: self._cluster.api.get("/api/v1/events", params=query).json()["items"])
        for event in events:
            self._say("kubernetes", f"Event {event['type']} {event['reason']}: {event['message']}")

    def _say(self, who, what):
        lead = f"{time.monotonic() - self._began:5.1f} s  {who:<11} "
        indents = {"initial_indent": lead, "subsequent_indent": " " * len(lead)}
        print(textwrap.fill(what, 116, break_on_hyphens=False, break_long_words=False, **indents), flush=True)


def _words(flags):
    return " ".join(map(str, flags))


def _stop(number, _frame):
    for one in _SIGNALS:
        signal.signal(one, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    sys.exit(128 + number)


def close_the_loop(cluster):
    with ExitStack() as stack:
        demo = Demo(stack, cluster)
        try:
            demo.run()
        except (AssertionError, httpx.HTTPError) as error:
            print(f"The loop did not close: {error}\nThe server's log:\n{demo.server.output}", file=sys.stderr)
            return 1
    print("The loop closed.")
    return 0


def main():
    argparse.ArgumentParser(prog="scripts/demo", description=__doc__).parse_args()
    for name in ("etcd", "kube-apiserver", "kubectl"):
        try:
            program(name)
        except (pytest.skip.Exception, pytest.fail.Exception):
            print(_HOW_TO_GET.format(name=name), file=sys.stderr)
            return 2
    for number in _SIGNALS:
        signal.signal(number, _stop)
    print("The GPUs are SIMULATED. rankscope and the Kubernetes API server are real, and your cluster is not touched.")
    print("Starting a throw-away etcd and kube-apiserver...", flush=True)
    with kubernetes_cluster() as cluster:
        return close_the_loop(cluster)


if __name__ == "__main__":
    sys.exit(main())
