"""Starts real servers for tests: NATS and Postgres, in containers or from local binaries, and rankscope itself."""

import asyncio
import gc
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import asyncpg
import httpx
import pytest

NATS_IMAGE = os.environ.get("RANKSCOPE_NATS_IMAGE") or "nats:2.14.5-alpine3.22"
POSTGRES_IMAGE = os.environ.get("RANKSCOPE_POSTGRES_IMAGE") or "postgres:17.11-trixie"
PATIENCE_S = 120  # only ever spent by a test that fails
ROLES = ("api", "ingest", "diagnose", "advisor")

_FIRST_PORT = 12000 + 2000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 8)
_PORTS = iter(random.SystemRandom().sample(range(_FIRST_PORT, _FIRST_PORT + 2000), 2000))


def eventually(condition, what="a condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def free_port():
    """From below those that the kernel gives out, and from this pytest process's own, so that nobody takes it first."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def postgres_rows(url, statement, *values):
    async def fetch():
        connection = await asyncpg.connect(url, timeout=10)
        try:
            return [tuple(row) for row in await connection.fetch(statement, *values)]
        finally:
            await connection.close()

    return asyncio.run(fetch())


@contextmanager
def nats_server(port=None):
    """The URL of an empty server with JetStream."""
    port = port or free_port()

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
            return connection.recv(4) == b"INFO"

    with ExitStack() as stack:
        if _container(stack, NATS_IMAGE, 4222, port, command="-js"):
            eventually(answers, "NATS")
        else:
            command = [_binary("nats-server", "/usr/sbin"), "-js", "-a", "127.0.0.1", "-p", str(port)]
            _daemon(stack, [*command, "-sd", "."], _folder(stack), answers)
        yield f"nats://127.0.0.1:{port}"


@contextmanager
def postgres_server():
    """The URL of a server, without a database's name."""
    port = free_port()
    url = f"postgresql://postgres:test@127.0.0.1:{port}"

    def answers():
        with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
            return postgres_rows(f"{url}/postgres", "SELECT 1")

    with ExitStack() as stack:
        if _container(stack, POSTGRES_IMAGE, 5432, port, env={"POSTGRES_PASSWORD": "test"}):
            eventually(answers, "Postgres")
        else:
            initdb = Path(_binary("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))).resolve()
            folder, user = _folder(stack), "nobody" if os.geteuid() == 0 else None  # Postgres refuses root
            if user:
                shutil.chown(folder, user)
            options = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
            subprocess.run([initdb, *options], cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
            options = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
            _daemon(stack, [initdb.with_name("postgres"), *options], folder, answers, user=user)
        yield url


@cache
def _docker_has(image):
    # Docker's client leaks its socket when no engine answers, and the warning would fail whichever test came next.
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        found = _find_or_pull(image)
        gc.collect()
    return found


def _find_or_pull(image):
    os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")  # containers are removed here, with no extra image
    from docker.errors import DockerException, ImageNotFound
    from testcontainers.core.docker_client import DockerClient

    with suppress(DockerException, OSError), closing(DockerClient().client) as docker:
        try:
            return bool(docker.images.get(image))
        except ImageNotFound:
            return bool(docker.images.pull(image))
    return False


def _container(stack, image, inner_port, port, **options):
    if not _docker_has(image):
        return None
    from testcontainers.core.container import DockerContainer

    container = DockerContainer(image, **options)
    container.ports[f"{inner_port}/tcp"] = ("127.0.0.1", port)  # `with_bind_ports` can only publish on every address
    return stack.enter_context(container)


def _binary(name, *folders):
    if found := shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])):
        return found
    reason = f"needs a Docker engine or {name} (Debian's packages are nats-server and postgresql)"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def _folder(stack):
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rankscope-test-")))


def _daemon(stack, command, folder, answers, **options):
    process = stack.enter_context(Process(command, folder / "log", cwd=folder, **options))
    process.wait_for(answers)


class Process:
    """A child process, with its output in a file. It is stopped on leaving the `with`."""

    def __init__(self, command, log, **options):
        self._log = log
        with log.open("wb") as output:
            self.child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, condition):
        def holds():
            assert self.child.poll() is None, f"the process ended:\n{self.output}"
            return condition()

        return eventually(holds, f"the process that writes {self._log}")

    def stop(self):
        """Sends SIGTERM, and returns the exit code."""
        self.child.terminate()
        try:
            return self.child.wait(PATIENCE_S)
        finally:
            self.kill()

    def kill(self):
        self.child.kill()
        self.child.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Rankscope(Process):
    """`rankscope serve` on a free port, with a login node's limit on open files and only the settings given."""

    def __init__(self, folder, *arguments, port=0, **settings):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RANKSCOPE_")}
        environment |= {f"RANKSCOPE_{name.upper()}": value for name, value in settings.items()}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling the libraries doubles the time of every start
        environment["XDG_DATA_HOME"] = str(folder / "home")
        command = ["sh", "-c", 'ulimit -n 1024; exec "$@"', "sh", sys.executable, "-m", "rankscope", "serve"]
        command += [*map(str, arguments), *([] if port is None else ["--port", str(port)])]
        super().__init__(command, folder / f"serve-{time.monotonic_ns()}.log", env=environment)

    @property
    def url(self):
        return self.wait_for(lambda: re.search(r"listening on (\S+)\n", self.output))[1]

    def ready(self):
        url = self.url
        self.wait_for(lambda: httpx.get(f"{url}/readyz", timeout=PATIENCE_S, trust_env=False).is_success)
        return self


class Deployment:
    """The four services: in one process on a folder, or, given the two URLs, in four on NATS and Postgres."""

    def __init__(self, folder, **settings):
        self.folder, self.settings, self.processes = folder, settings, []

    def __enter__(self):
        choices = [[role] for role in ROLES] if "nats_url" in self.settings else [["--data", self.folder / "data"]]
        with ExitStack() as stack:
            self.processes = [stack.enter_context(Rankscope(self.folder, *one, **self.settings)) for one in choices]
            self.url = [process.ready().url for process in self.processes][0]  # noqa: RUF015 - waits for them all
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.child.terminate()  # all at once, which is quicker
        self._stack.close()
