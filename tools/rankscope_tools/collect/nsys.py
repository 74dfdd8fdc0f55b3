"""A short Nsight Systems trace of the command. Only the text of `nsys stats` is kept.

`nsys profile --duration` ends the command with the trace. A session that is started and stopped does not.
"""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rankscope_tools.collect.keeper import Keeper, reason_for
from rankscope_tools.collect.manifest import Manifest
from rankscope_tools.collect.processes import family
from rankscope_tools.collect.workload import Workload

_LIMIT_S = 300  # writing and reading the trace of eight GPUs takes minutes
_FILE = "nsys-stats.txt"


class Nsys:
    def __init__(self, manifest: Manifest, keeper: Keeper) -> None:
        self._manifest, self._keeper = manifest, keeper
        self._session = f"collect{os.getpid()}"

    def launcher(self, command: Sequence[str]) -> list[str]:
        """The words to put before the command: none, if nsys could not start it."""
        if not shutil.which(command[0]) or not shutil.which("nsys"):
            self._manifest.note("nsys", "missing", "nsys or the command is not on the PATH")
            return []
        if self._run("--version", limit_s=5) is None:
            return []
        return ["nsys", "launch", f"--session-new={self._session}", "--trace=cuda,nvtx", "--wait=primary"]

    def trace(self, workload: Workload, delay_s: float, seconds: float) -> None:
        # nsys takes a moment to open its session.
        if workload.ended.wait(max(delay_s, 3)):
            self._manifest.note("nsys", "failed", "the command ended before the trace was due: lower --nsys-delay")
            return
        with tempfile.TemporaryDirectory(prefix="rankscope-nsys-") as folder:
            session, report = f"--session={self._session}", Path(folder, "trace.nsys-rep")
            if self._run("start", session, "--sample=none", "--cpuctxsw=none", f"--output={report}") is None:
                return
            workload.ended.wait(seconds)
            if not report.exists():  # the command's end stops the trace too
                self._run("stop", session)
            if (text := self._run("stats", "--report=cuda_gpu_kern_sum", str(report))) is not None:
                (self._manifest.folder / _FILE).write_text(text, encoding="utf-8")
                self._manifest.note("nsys", "ran", when="during", file=_FILE)

    def _run(self, *words: str, limit_s: float = _LIMIT_S) -> str | None:
        outcome = self._keeper.run(["nsys", *words], limit_s)
        if outcome.state != "ran":
            self._manifest.note("nsys", outcome.state, reason_for(outcome), command=f"nsys {words[0]}")
        return outcome.stdout if outcome.state == "ran" else None


def traced_pid(nsys_pid: int) -> int:
    """nsys passes only some signals on, and dies of the others."""
    for pid in family(nsys_pid)[1:]:
        with suppress(OSError):
            if not Path(f"/proc/{pid}/comm").read_text().startswith("nsys"):
                return pid
    return nsys_pid
