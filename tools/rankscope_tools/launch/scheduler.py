"""What `launch` needs from a place where jobs run."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

ARCHIVE = "evidence.tgz"


class Status(NamedTuple):
    state: Literal["waiting", "running", "succeeded", "failed", "time_limit", "not_started"]
    detail: str = ""


class Scheduler(Protocol):
    """Each method may raise `ToolError`."""

    keeps_time: bool  # it ends a job at its time limit, and leaves the evidence

    def describe(self) -> str:
        """The script or manifest. It changes nothing, and asks no cluster."""

    def start(self) -> str | None:
        """The job's id. If this fails, nothing is left."""

    def look(self) -> Status: ...

    def finish(self) -> None:
        """Ends what still runs, leaves the evidence in the run's folder, and removes all else."""


def collect_words(folder: Path, *options: str) -> list[str]:
    """-P, or a folder named rankscope beside the user's script would be imported."""
    return [sys.executable, "-P", "-m", "rankscope", "collect", *options, f"--out={folder / ARCHIVE}", "--"]


def exports(variables: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
