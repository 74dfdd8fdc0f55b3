"""Runs a job on this host, under `rankscope collect`."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rankscope_tools.errors import ToolError
from rankscope_tools.launch.commands import spread
from rankscope_tools.launch.record import Job
from rankscope_tools.launch.scheduler import Status, collect_words, exports
from rankscope_tools.launch.variables import job_variables

_MARK = "RANKSCOPE_LAUNCH_ID"
_GRACE_S = 15  # by then `collect` has written an archive, even of a command that ignores the signal
_PACKING_S = 300


class Local:
    keeps_time = False

    def __init__(self, job: Job, run_id: str, folder: Path) -> None:
        self._job, self._id, self._folder, self._command = job, run_id, folder, spread(job).words
        self._words = [*collect_words(folder), *self._command]
        self._variables = job_variables(job)

    def describe(self) -> str:
        lines = ["#!/bin/sh", "set -e", f"cd {shlex.quote(self._job.directory)}", *exports(self._variables)]
        lines.append(f"mkdir -p {shlex.quote(str(self._folder))}")
        return "\n".join([*lines, f"exec {shlex.join(self._words)}", ""])

    def start(self) -> None:
        variables, program = os.environ | self._variables | {_MARK: self._id}, self._command[0]
        path = str(Path(self._job.directory, program)) if "/" in program else program
        if not shutil.which(path, path=variables.get("PATH")):
            raise ToolError(f"{program}: {'it cannot be executed' if os.path.lexists(path) else 'command not found'}")
        # stdout is for the report. In a session of its own, the job gets Ctrl-C once, and from us.
        self._process = subprocess.Popen(
            self._words,
            cwd=self._job.directory,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
        )

    def look(self) -> Status:
        code = self._process.poll()
        return Status("running" if code is None else "failed" if code else "succeeded")

    def finish(self) -> None:
        self._process.terminate()
        for patience_s in (_GRACE_S, _PACKING_S):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience_s)
            self._kill_the_rest()
        self._process.kill()
        self._process.wait()

    def _kill_the_rest(self) -> None:
        """torchrun gives each worker a session of its own, so they are known by the variable that they inherit."""
        mark = f"{_MARK}={self._id}".encode()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if int(process.name) != self._process.pid and mark in (process / "environ").read_bytes().split(b"\0"):
                    os.kill(int(process.name), signal.SIGKILL)
