"""Runs other programs: from an argument list, within a time limit, and whether or not they are installed."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Literal

from rankscope_bundle.errors import os_reason

State = Literal["ran", "missing", "failed", "timed_out"]

_GRACE_S = 1.0
_MOST_OUTPUT_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class Outcome:
    state: State
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""


def run(arguments: Sequence[str], limit_s: float, variables: Mapping[str, str] | None = None) -> Outcome:
    """What it printed before its time ran out is kept. `variables` are added to this process's."""
    # Files, since a pipe stays open for as long as any process that cannot be killed holds it.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = start(arguments, stdout, stderr, variables)
        except FileNotFoundError:
            return Outcome("missing")
        except OSError as error:
            return Outcome("failed", stderr=os_reason(error))
        try:
            code = process.wait(limit_s)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            stop(process)
        state: State = "timed_out" if code is None else "failed" if code else "ran"
        return Outcome(state, code, _text(stdout), _text(stderr))


def start(
    arguments: Sequence[str], stdout: IO[bytes], stderr: IO[bytes], variables: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    """In a process group of its own, for `stop`, and in the C locale, so that numbers and dates read alike."""
    environment = {**os.environ, "LC_ALL": "C", **(variables or {})}
    return subprocess.Popen(
        arguments, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment, process_group=0
    )


def stop(process: subprocess.Popen[bytes]) -> None:
    """Ends it and what it started. One that is stuck in a driver, as nvidia-smi on a lost GPU, is left behind."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_MOST_OUTPUT_BYTES).decode(errors="replace")
