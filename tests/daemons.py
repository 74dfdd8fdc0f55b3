"""NATS and Postgres from local binaries. Each can be killed or frozen, and started again on the same data and port.

with Nats() as nats:
    nats.kill()
    nats.start()
    with nats.frozen():
        ...
"""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import asyncpg
import httpx
import psutil
import pytest

from tests.processes import Process, eventually, free_port


def postgres_rows(url, statement, *values):
    async def fetch():
        connection = await asyncpg.connect(url, timeout=10)
        try:
            return [tuple(row) for row in await connection.fetch(statement, *values)]
        finally:
            await connection.close()

    return asyncio.run(fetch())


def _binary(name, *folders):
    if found := shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])):
        return found
    reason = f"needs a Docker engine or {name} (Debian's packages are nats-server and postgresql)"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


class Daemon:
    """Starts with no data on entering the `with`, and leaves none behind."""

    user = None

    def __init__(self, port=None):
        self.port, self.process = port or free_port(), None

    def command(self):
        raise NotImplementedError

    def answers(self):
        raise NotImplementedError

    def prepare(self):
        """Fills `folder` before the first start."""

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rankscope-test-")))
            stack.callback(self.stop)
            self.prepare()
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        log = self.folder / f"{time.monotonic_ns()}.log"
        self.process = Process(self.command(), log, cwd=self.folder, user=self.user)
        self.process.wait_for(self.answers)

    def stop(self):
        if self.process:
            self.process.stop()

    def kill(self):
        """SIGKILL, to every process of the server at once."""
        tree = self._suspended_tree()
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.child.wait()
        eventually(lambda: all(map(_has_ended, tree)), "the killed server to end")

    @contextmanager
    def frozen(self):
        """SIGSTOP: its connections stay open, and nothing answers."""
        tree = self._suspended_tree()
        try:
            yield
        finally:
            for process in tree:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def _suspended_tree(self):
        # Each child of Postgres leads a process group of its own. The parent stops first, so that it forks no more.
        parent = psutil.Process(self.process.child.pid)
        parent.suspend()
        eventually(lambda: parent.status() == psutil.STATUS_STOPPED, "the server to stop")
        children = parent.children(recursive=True)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        return [parent, *children]


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Nats(Daemon):
    """With JetStream. `config` is the text of a configuration file."""

    def __init__(self, port=None, *arguments, config=""):
        super().__init__(port)
        self.url, self._arguments, self._config = f"nats://127.0.0.1:{self.port}", arguments, config

    def prepare(self):
        (self.folder / "nats.conf").write_text(self._config)

    def command(self):
        options = ["-js", "-a", "127.0.0.1", "-p", str(self.port), "-sd", ".", *self._arguments]
        return [_binary("nats-server", "/usr/sbin"), *options, *(["-c", "nats.conf"] if self._config else [])]

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=5) as connection:
            return connection.recv(4) == b"INFO"


class NatsCluster:
    """Three `nodes`, which `url` lists."""

    def __init__(self):
        routes = [f"nats://127.0.0.1:{free_port()}" for _ in range(3)]
        self.nodes, self._monitors = [], [free_port() for _ in routes]
        for number, (route, monitor) in enumerate(zip(routes, self._monitors, strict=True)):
            cluster = ["--cluster_name", "test", "--cluster", route, "--routes", ",".join(routes)]
            self.nodes.append(Nats(None, "-n", f"n{number}", "-m", str(monitor), *cluster))
        self.url = ",".join(node.url for node in self.nodes)

    def __enter__(self):
        with ExitStack() as stack:
            for node in self.nodes:
                stack.enter_context(node)
            self.wait_until_whole()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def leader(self, stream=None):
        """The node that leads `stream`, or else the cluster. Waits for an election."""
        return eventually(lambda: self._leading(stream), "a leader of NATS")[0]

    def wait_until_whole(self, *streams):
        """Until every node is up to date with the cluster and with `streams`."""

        def is_whole(stream):
            leading = self._leading(stream)
            return leading and sum(peer["current"] for peer in leading[1].get("replicas") or []) == len(self.nodes) - 1

        try:
            eventually(lambda: all(map(is_whole, [None, *streams])), "every node of NATS to catch up")
        except AssertionError as error:
            states = {
                stream or "the cluster": (self._leading(stream) or (None, None))[1] for stream in [None, *streams]
            }
            logs = "\n".join(node.process.output[-2000:] for node in self.nodes)
            raise AssertionError(f"{error}: {states}\n{logs}") from None

    def _leading(self, stream):
        for number, (node, monitor) in enumerate(zip(self.nodes, self._monitors, strict=True)):
            with suppress(httpx.HTTPError, json.JSONDecodeError):
                url = f"http://127.0.0.1:{monitor}/jsz?streams=true"
                state = httpx.get(url, timeout=5, trust_env=False, verify=False).json()
                streams = [
                    one for account in state.get("account_details", []) for one in account.get("stream_detail", [])
                ]
                groups = {None: state.get("meta_cluster")} | {one["name"]: one.get("cluster") for one in streams}
                if (groups.get(stream) or {}).get("leader") == f"n{number}":
                    return node, groups[stream]
        return None


class Postgres(Daemon):
    """`url` lacks a database's name."""

    user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses root

    def __init__(self, port=None, *arguments):
        super().__init__(port)
        self.url, self._arguments = f"postgresql://postgres:test@127.0.0.1:{self.port}", arguments

    def prepare(self):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._initdb = Path(_binary("initdb", *folders)).resolve()
        if self.user:
            shutil.chown(self.folder, self.user)
        options = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([self._initdb, *options], cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def command(self):
        # With no fsync, for only a loss of power would tell.
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F", *self._arguments]
        return [self._initdb.with_name("postgres"), *options]

    def answers(self):
        with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
            return postgres_rows(f"{self.url}/postgres", "SELECT 1")

    def new_database(self, name="rankscope"):
        postgres_rows(f"{self.url}/postgres", f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"
