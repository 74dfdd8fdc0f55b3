"""The archive, and the private folder beside it in which the evidence waits."""

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rankscope_bundle.errors import os_reason
from rankscope_report.words import printable
from rankscope_tools.collect import files
from rankscope_tools.collect.request import Request
from rankscope_tools.errors import ToolError

# Packs a folder into a file. Returns warnings, and raises `ToolError`.
Pack = Callable[[Path, Path], list[str]]


class Archive:
    def __init__(self, out: Path, request: Request, pack: Pack) -> None:
        """Raises `ToolError` if `out` cannot be written."""
        self._out, self._added, self._pack = out, request.added, pack
        self._since_s = time.time() if request.command else 0
        try:
            if out.exists() and not out.is_file():
                raise ToolError(f"--out {out}: it is {'a folder' if out.is_dir() else 'not a file'}")
            prefix = f"{out.name[:100]}.parts-"
            for left in sorted(out.parent.glob(f"{glob.escape(prefix)}*")):  # not removed: it may be the only copy
                say(f"another collect has left {left}, with its secrets not masked; `rankscope diagnose` reads it")
            # Not in /tmp: there it would die with its node, and other nodes could not write to it.
            self.staging = Path(tempfile.mkdtemp(prefix=prefix, dir=out.parent)).resolve()
        except OSError as error:
            raise ToolError(f"--out {out}: {os_reason(error)}") from error

    def write(self, *, is_final: bool) -> bool:
        try:
            copied = files.add(self._added, self.staging, self._out, self._since_s)
            warnings = [f"left out: {path}: {problem}" for path, problem in copied]
            warnings += self._pack(self.staging, self._out)
        except Exception as error:  # whatever it was, the command's exit code must get through
            say(f"no archive was written: {error if isinstance(error, ToolError) else repr(error)}")
            say(f"the evidence is in {self.staging}, with its secrets not masked; `rankscope diagnose` reads it")
            return False
        for warning in warnings:
            say(warning)
        say(f"wrote {self._out}" + ("" if is_final else "; it is written again when the command ends"))
        if is_final:
            self.discard()
        return True

    def discard(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)


def say(message: str) -> None:
    """Past Python's buffer, which would fail again at exit if stderr is closed or full."""
    with suppress(OSError):
        os.write(2, f"rankscope: {printable(message)}\n".encode(errors="replace"))
