"""Child processes for tests, and waiting for them."""

import os
import random
import socket
import subprocess
import time
from contextlib import suppress

import psutil

PATIENCE_S = 120  # only ever spent by a test that fails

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


def open_sockets():
    """This process's TCP sockets, but for those that listen."""
    return {(one.fd, one.laddr) for one in psutil.Process().net_connections("tcp") if one.status != psutil.CONN_LISTEN}
