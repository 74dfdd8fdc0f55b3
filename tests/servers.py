"""Starts real servers for tests: NATS and Postgres, in containers or from local binaries, and rankscope itself."""

import gc
import os
import re
import sys
import time
import warnings
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache

import httpx

from tests.daemons import Nats, NatsCluster, Postgres, postgres_rows
from tests.processes import PATIENCE_S, Process, eventually, free_port

__all__ = [
    "PATIENCE_S",
    "ROLES",
    "Deployment",
    "Nats",
    "NatsCluster",
    "Postgres",
    "Process",
    "Rankscope",
    "eventually",
    "free_port",
    "nats_server",
    "postgres_rows",
    "postgres_server",
]

NATS_IMAGE = os.environ.get("RANKSCOPE_NATS_IMAGE") or "nats:2.14.5-alpine3.22"
POSTGRES_IMAGE = os.environ.get("RANKSCOPE_POSTGRES_IMAGE") or "postgres:17.11-trixie"
ROLES = ("api", "ingest", "diagnose", "advisor")


@contextmanager
def nats_server(port=None):
    """The URL of an empty server with JetStream."""
    server = Nats(port)
    with ExitStack() as stack:
        if _container(stack, NATS_IMAGE, 4222, server.port, command="-js"):
            eventually(server.answers, "NATS")
        else:
            stack.enter_context(server)
        yield server.url


@contextmanager
def postgres_server():
    """The URL of a server, without a database's name."""
    server = Postgres()
    with ExitStack() as stack:
        if _container(stack, POSTGRES_IMAGE, 5432, server.port, env={"POSTGRES_PASSWORD": "test"}):
            eventually(server.answers, "Postgres")
        else:
            stack.enter_context(server)
        yield server.url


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


class Rankscope(Process):
    """`rankscope serve` on a free port, with a login node's limit on open files and only the settings given."""

    def __init__(self, folder, *arguments, port=0, **settings):
        settings.setdefault("log_format", "text")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RANKSCOPE_")}
        environment |= {f"RANKSCOPE_{name.upper()}": value for name, value in settings.items()}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling the libraries doubles the time of every start
        environment["XDG_DATA_HOME"] = str(folder / "home")
        command = ["sh", "-c", 'ulimit -n 1024; exec "$@"', "sh", sys.executable, "-m", "rankscope", "serve"]
        command += [*map(str, arguments), *([] if port is None else ["--port", str(port)])]
        super().__init__(command, folder / f"serve-{time.monotonic_ns()}.log", env=environment)

    @property
    def url(self):
        # The URL ends with the line, or with the `message` of a line of JSON.
        return self.wait_for(lambda: re.search(r'listening on ([^\s"]+)[\n"]', self.output))[1]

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
