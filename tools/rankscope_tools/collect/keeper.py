"""Starts programs that cannot outlive `collect`, even if it is killed, and tells which signals others got too."""

import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from rankscope_bundle.errors import os_reason
from rankscope_cluster import programs
from rankscope_cluster.programs import Outcome
from rankscope_tools.collect.table import VARIABLES

_ANSWER_S = 5
_MOST_OUTPUT_BYTES = 16 << 20


class Keeper:
    """One that could not be started, or has died, does nothing."""

    def __init__(self, outputs: Sequence[int] = (), *, in_our_group: bool = False) -> None:
        self._answers, answering = os.pipe()
        self._process: subprocess.Popen[bytes] | None = None
        self._starting, self._is_closed = threading.Lock(), False
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGCONT})
        try:
            # By descriptor and by Python's real path, or `pkill -f rankscope` would look like a signal to everyone.
            with suppress(OSError), Path(__file__).with_name("keeper_process.py").open("rb") as script:
                passed = [answering, *outputs]
                self._process = subprocess.Popen(
                    [os.path.realpath(sys.executable), "-I", "-S", f"/dev/fd/{script.fileno()}", *map(str, passed)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=None if outputs else subprocess.DEVNULL,
                    stderr=None if outputs else subprocess.DEVNULL,
                    pass_fds=[script.fileno(), *passed],
                    process_group=None if in_our_group else 0,
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(answering)

    def signals(self) -> set[int]:
        """Those that it got since it was last asked."""
        self._order("?")
        return set(os.read(self._answers, 256)[1:]) if select.select([self._answers], [], [], _ANSWER_S)[0] else set()

    def start(self, arguments: Sequence[str], stdout: IO[bytes], stderr: IO[bytes]) -> subprocess.Popen[bytes]:
        # Many of these programs are in sbin, which a user's PATH often lacks.
        path = os.pathsep.join((os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"))
        with self._starting:
            if self._is_closed:
                raise OSError("collect is ending")
            process = programs.start(arguments, stdout, stderr, VARIABLES | {"PATH": path})
            self._order(f"+{process.pid}")
        return process

    def stop(self, process: subprocess.Popen[bytes]) -> None:
        programs.stop(process)
        self._order(f"-{process.pid}")

    def run(self, arguments: Sequence[str], limit_s: float) -> Outcome:
        """As `programs.run`."""
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                process = self.start(arguments, stdout, stderr)
            except OSError as error:
                return not_started(arguments[0], error)
            try:
                code = process.wait(limit_s)
            except subprocess.TimeoutExpired:
                return Outcome("timed_out", None, text_of(stdout), f"it had not ended after {limit_s:g} s")
            finally:
                self.stop(process)
            return Outcome("failed" if code else "ran", code, text_of(stdout), text_of(stderr))

    def close(self) -> None:
        """Ends the programs that still run."""
        self._is_closed = True
        if self._starting.acquire(timeout=1):  # a start can hang on a file system too
            self._starting.release()
        self._order(".")
        if self._process and self._process.stdin:
            self._process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.5)  # it stays for as long as something holds the command's output

    def _order(self, order: str) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError, ValueError):
                self._process.stdin.write(f"{order}\n".encode())


def not_started(program: str, error: OSError) -> Outcome:
    if isinstance(error, FileNotFoundError):
        return Outcome("missing", stderr=f"{program} is not installed")
    return Outcome("failed", stderr=os_reason(error))


def reason_for(outcome: Outcome) -> str | None:
    if outcome.state == "ran":
        return None
    return outcome.stderr.strip() or outcome.stdout.strip()[-200:] or f"exit code {outcome.exit_code}"


def text_of(file: IO[bytes]) -> str:
    """Of a long one, the end."""
    file.seek(max(file.seek(0, os.SEEK_END) - _MOST_OUTPUT_BYTES, 0))
    return file.read().decode(errors="replace")
