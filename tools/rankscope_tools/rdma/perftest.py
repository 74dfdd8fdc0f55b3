"""Runs ib_write_bw."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rankscope_bundle.errors import os_reason
from rankscope_cluster import programs
from rankscope_tools.errors import ToolError
from rankscope_tools.rdma.model import Port

PROGRAM = "ib_write_bw"
# Large messages on several queue pairs fill a 400 Gb/s link, or both halves of a bond; the defaults may not.
_LOAD = ("--size=1048576", "--qp=4")
START_S = 15.0  # opening a device takes about a second
_MOST_OUTPUT_BYTES = 16384  # of the server's, which is sent to the client


@dataclass(frozen=True)
class Settings:
    """perftest wants the same at both ends."""

    tcp_port: int
    duration_s: int
    ipv6_gid: bool
    ipv6_address: bool


def connects_over_ipv6() -> bool:
    """Older versions, Debian 12's among them, meet each other over IPv4 only."""
    outcome = programs.run([PROGRAM, "--help"], START_S)
    if outcome.state == "missing":
        raise ToolError(f"{PROGRAM} is not on PATH; install the perftest package on both nodes")
    return "--ipv6-addr" in outcome.stdout + outcome.stderr


def arguments(port: Port, settings: Settings) -> list[str]:
    gid_index = port.gid_for(settings.ipv6_gid)
    return [
        PROGRAM,
        f"--ib-dev={port.name}",
        f"--ib-port={port.port}",
        *([] if gid_index is None else [f"--gid-index={gid_index}"]),
        *(["--ipv6"] if settings.ipv6_gid else []),
        *(["--ipv6-addr"] if settings.ipv6_address else []),
        f"--port={settings.tcp_port}",
        f"--duration={settings.duration_s}",
        *_LOAD,
        "--report_gbits",
        "--CPU-freq",
    ]


def run_client(port: Port, settings: Settings, address: str, limit_s: float) -> programs.Outcome:
    with _near(port):
        return programs.run([*arguments(port, settings), address], limit_s)


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    printed: IO[bytes]

    def has_failed(self) -> bool:
        return bool(self.process.poll())

    def output(self) -> str:
        # Its last words come a moment after the client's.
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        start = max(0, os.fstat(self.printed.fileno()).st_size - _MOST_OUTPUT_BYTES)
        return os.pread(self.printed.fileno(), _MOST_OUTPUT_BYTES, start).decode(errors="replace")


@contextmanager
def serving(port: Port, settings: Settings) -> Iterator[Server]:
    """Yields once it listens or has ended, since perftest's client tries only once."""
    if _is_listening(settings.tcp_port):
        raise ToolError(f"TCP port {settings.tcp_port} is in use, perhaps by an old {PROGRAM}; choose another --port")
    with tempfile.TemporaryFile() as printed:
        try:
            with _near(port):
                process = programs.start(arguments(port, settings), printed, printed)
        except OSError as error:
            raise ToolError(f"cannot start {PROGRAM}: {os_reason(error)}") from None
        try:
            deadline = time.monotonic() + START_S
            while process.poll() is None and not _is_listening(settings.tcp_port) and time.monotonic() < deadline:
                time.sleep(0.05)
            yield Server(process, printed)
        finally:
            programs.stop(process)


def _is_listening(tcp_port: int) -> bool:
    """Read from /proc, since perftest would take a trial connection for its one client."""
    #    0: 00000000:4853 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000
    listener = re.compile(rf":{tcp_port:04X} 0+:0000 0A ")
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            if listener.search(Path("/proc/net", table).read_text()):
                return True
    return False


@contextmanager
def _near(port: Port) -> Iterator[None]:
    """What starts here runs on the NIC's own socket: memory on the far one can make a good link look slow."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed & port.near_cpus or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
