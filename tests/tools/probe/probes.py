"""Starts probe servers and runs the prober, as a user would."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tests.servers import PATIENCE_S, Process

PROBE = [sys.executable, "-m", "rankscope", "probe"]


def node_file(path, addresses):
    path.write_text("nodes:\n" + "".join(f'- {{name: {name}, address: "{at}"}}\n' for name, at in addresses.items()))
    return path


class ProbeServer(Process):
    def __init__(self, log, *arguments, within=()):
        super().__init__([*within, *PROBE, "serve", *map(str, arguments)], log)

    @property
    def address(self):
        return self.wait_for(lambda: re.search(r"listening on (\S+)\n", self.output))[1]


@contextmanager
def fleet(folder, addresses, within=lambda name: ()):
    """A server at each address, and the node file that they all have."""
    nodes = node_file(folder / "nodes.yaml", addresses)
    with ExitStack() as stack:
        servers = []
        for name, address in addresses.items():
            host, port = address.rsplit(":", 1)
            arguments = ("--host", host, "--port", port, "--nodes", nodes)
            servers.append(stack.enter_context(ProbeServer(folder / f"{name}.log", *arguments, within=within(name))))
        assert [server.address for server in servers] == list(addresses.values())
        yield nodes


def run(nodes, *arguments, within=(), **variables):
    command = [*within, *PROBE, "run", "--nodes", nodes, *map(str, arguments)]
    environment = os.environ | {"NO_PROXY": "*", "no_proxy": "*"} | {k: str(v) for k, v in variables.items()}
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, env=environment)


def result_of(nodes, *arguments, **options):
    """The JSON, once the exit code is seen to agree with it."""
    done = run(nodes, "--format", "json", *arguments, **options)
    assert done.stderr == ""
    result = json.loads(done.stdout)
    assert done.returncode == bool(faults(result))
    return result


def faults(result):
    found = {node["name"]: node["status"] for node in result["nodes"] if node["status"] != "ok"}
    return found | {"-".join(sorted(link["ends"])): link["status"] for link in result["links"]}
