"""Takes the stacks of a job whose output has gone silent."""

import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rankscope_tools.collect.keeper import Keeper, reason_for
from rankscope_tools.collect.manifest import Manifest
from rankscope_tools.collect.processes import family, first_variables

_MOST_PROCESSES = 32
_LIMIT_S = 10
# A job that hung prints its timeouts and ends. One that prints for longer than this had only paused.
_LONGEST_END_S = 600


class Stacks:
    def __init__(self, manifest: Manifest, keeper: Keeper, folder: Path) -> None:
        self._manifest, self._keeper, self._folder = manifest, keeper, folder

    def watch(self, pid: int, silence_s: float, last_heard_s: Callable[[], float], ended: threading.Event) -> None:
        """Once in each silence. The latest stacks replace those before."""
        dumped_s = resumed_s = None
        while not ended.wait(min(silence_s / 4, 1)):
            heard_s = last_heard_s()
            if dumped_s and heard_s > dumped_s:
                dumped_s, resumed_s = None, heard_s
            if not dumped_s and time.monotonic() - heard_s >= silence_s:
                dumped_s, resumed_s = time.monotonic(), None
                self._dump(pid)
            elif resumed_s and heard_s - resumed_s > _LONGEST_END_S:
                resumed_s = None
                self.discard()

    def discard(self) -> None:
        """Stacks carry no time, so those of a pause would pass for a hang."""
        if self._folder.exists():
            shutil.rmtree(self._folder)
            self._manifest.note("py-spy", "ran", "its stacks were dropped, since the command went on")

    def _dump(self, pid: int) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        if not (workers := _python_workers(pid)):
            self._manifest.note("py-spy", "missing", "the command has no Python process on this host")
        for name, worker in list(workers.items())[:_MOST_PROCESSES]:
            outcome = self._keeper.run(["py-spy", "dump", "--nonblocking", "--pid", str(worker)], _LIMIT_S)
            path = self._folder / f"{name}.txt"
            if outcome.state == "ran":
                self._folder.mkdir(exist_ok=True)
                path.write_text(outcome.stdout, encoding="utf-8")
            file = str(path.relative_to(self._manifest.folder)) if outcome.state == "ran" else None
            self._manifest.note("py-spy", outcome.state, reason_for(outcome), when="during", file=file)
            if outcome.state == "missing":
                break
        self._manifest.save()


def _python_workers(command_pid: int) -> dict[str, int]:
    """By a name for the file. A rank's loader workers inherit its variables, so the eldest with each rank counts."""
    ranks: dict[str, int] = {}
    others: dict[str, int] = {}
    for pid in family(command_pid):
        with suppress(OSError):
            if "python" in Path(f"/proc/{pid}/exe").readlink().name:
                variables = first_variables(pid)
                # With no LOCAL_RANK beside it, RANK may be a launcher's number for its node.
                if "LOCAL_RANK" in variables and variables.get("RANK", "").isdecimal():
                    ranks.setdefault(f"rank{variables['RANK']}", pid)
                else:
                    others[f"pid{pid}"] = pid
    return ranks or others
