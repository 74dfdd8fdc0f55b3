"""The user's command, started as it would have been without us."""

import errno
import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rankscope_bundle.errors import os_reason
from rankscope_tools.collect.processes import first_variables

# As a shell has them.
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


class Workload:
    """`code` is negative for a signal. `problem` says why it could not be started."""

    def __init__(
        self, words: Sequence[str], variables: Mapping[str, str], outputs: Sequence[int] = (), *, apart: bool = False
    ) -> None:
        """`outputs`: its stdout and stderr, if not ours. `apart`: in a process group of its own."""
        self.started_s, self.ended_s = time.time(), 0.0
        self.ended = threading.Event()
        self.pid = self.code = 0
        self.problem: str | None = None
        stdout, stderr = outputs or (None, None)
        try:
            # Descriptors stay open, since MPI's launchers talk to a task through one.
            self._process = subprocess.Popen(
                words, env=variables, stdout=stdout, stderr=stderr, close_fds=False, process_group=0 if apart else None
            )
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError)
            self.problem = f"{words[0]}: {'command not found' if is_missing else os_reason(error)}"
            if error.errno == errno.ENOEXEC:
                self.problem += " (a script needs a first line such as #!/bin/sh)"
            self._end(_NOT_FOUND if is_missing else _NOT_EXECUTABLE)
        else:
            self.pid = self._process.pid
            threading.Thread(target=lambda: self._end(self._process.wait()), daemon=True).start()

    def signal(self, number: int, to_our_group: bool) -> None:
        if not self.ended.is_set() and not (to_our_group and os.getpgid(self.pid) == os.getpgrp()):
            os.kill(self.pid, number)

    def _end(self, code: int) -> None:
        self.code, self.ended_s = code, time.time()
        self.ended.set()


def users_variables() -> dict[str, str]:
    """Where it finds the C locale, Python sets LC_CTYPE for itself."""
    variables = dict(os.environ)
    with suppress(OSError):
        first = first_variables("self")
        variables.pop("LC_CTYPE", None)
        variables |= {name: first[name] for name in first.keys() & {"LC_CTYPE"}}
    return variables
