"""Takes the table's one-off readings, all at once, so that one that is stuck holds up no other."""

import glob
import shlex
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from rankscope_cluster.programs import Outcome
from rankscope_tools.collect.keeper import Keeper, reason_for
from rankscope_tools.collect.manifest import Manifest
from rankscope_tools.collect.table import Item, When

_MOST_INTERFACES = 32  # virtual functions can run to hundreds
_EMPTY_JOURNAL = "-- No entries --"  # and exit code 0, also for a user who may not read it


class Readings:
    def __init__(self, manifest: Manifest, keeper: Keeper) -> None:
        self._manifest, self._keeper = manifest, keeper
        self._writing = threading.Lock()
        self._threads: dict[Item, threading.Thread] = {}
        self._hopeless: set[Item] = set()
        self._logs: dict[Item, str] = {}
        self._earlier_logs: dict[Item, str] = {}

    def take(self, items: Iterable[Item], moment: str, values: Mapping[str, str] | None = None) -> None:
        for item in items:
            previous = self._threads.get(item)

            def read(item: Item = item, previous: threading.Thread | None = previous) -> None:
                if previous:
                    previous.join()
                if item not in self._hopeless:
                    self._read(item, moment, values or {})

            self._threads[item] = self._manifest.in_background(item.name, read)

    def unfinished(self) -> list[Item]:
        return [item for item, thread in self._threads.items() if thread.is_alive()]

    def mark_start(self) -> None:
        """What a log holds by now is older than the command, whatever its clock says."""
        self._earlier_logs = dict(self._logs)

    def _read(self, item: Item, moment: str, values: Mapping[str, str]) -> None:
        is_each = "{interface}" in item.commands[0]
        choices = [{"interface": name} for name in _interfaces()] if is_each else [{}]
        if not choices:
            self._manifest.note(item.name, "missing", "the host has no physical interface", when=moment)
        states = {self._try(item, moment, {**values, **choice}) for choice in choices}
        if states <= {"missing", "timed_out"}:
            self._hopeless.add(item)

    def _try(self, item: Item, moment: str, values: Mapping[str, str]) -> str:
        for template in item.commands:
            words = [word.format_map(values) for word in template.split()]
            date, line = time.strftime("%a %b %e %H:%M:%S UTC %Y", time.gmtime()), shlex.join(words)
            outcome = self._run(words, item.limit_s)
            if outcome.state == "missing" and item.from_proc and (text := next(item.from_proc(), "")):
                outcome, line = Outcome("ran", stdout=text), f"{line} (as worked out from /sys)"
            if item.when is When.LOG and outcome.stdout.rstrip().endswith(_EMPTY_JOURNAL):
                outcome = Outcome("failed", stderr=outcome.stderr or "the journal has no kernel messages for this user")
            # What nvidia-smi says as it fails is evidence too.
            text = outcome.stdout if outcome.stdout.endswith("\n") else f"{outcome.stdout}\n"
            file = None
            if text.strip() and (outcome.state == "ran" or item.when is not When.LOG):
                file = self._save(item, f"{date}\n$ {line}\n{text}\n" if item.headed else text)
            self._manifest.note(item.name, outcome.state, reason_for(outcome), when=moment, command=line, file=file)
            if outcome.state == "ran":
                break
        return outcome.state

    def _run(self, words: list[str], limit_s: float) -> Outcome:
        matches = {word: sorted(glob.glob(word)) for word in words if "*" in word}  # noqa: PTH207 - they are absolute
        if matches and not any(matches.values()):
            return Outcome("missing", stderr=f"nothing matches {next(iter(matches))}")
        return self._keeper.run([part for word in words for part in matches.get(word, [word])], limit_s)

    def _save(self, item: Item, text: str) -> str:
        path = self._manifest.folder / item.file
        if item.when is not When.LOG:
            with self._writing, path.open("a", encoding="utf-8") as file:
                file.write(text)
        elif (earlier := self._earlier_logs.get(item)) is None:
            self._logs[item] = text
            path.write_text(text, encoding="utf-8")
        else:
            if path.exists():
                path.replace(path.with_stem(f"{path.stem}-before"))
            path = path.with_stem(f"{path.stem}-after")
            if not (new := new_lines(earlier, text)):
                return f"{Path(item.file).stem}-before{path.suffix}"
            path.write_text(new, encoding="utf-8")
        return path.name


def new_lines(before: str, after: str) -> str:
    """The kernel's log is a ring, so `after` may have lost the start of `before`. dmesg works out its stamps anew."""
    lines = after.splitlines(keepends=True)
    old, new = ([line.partition(" ")[2] for line in its] for its in (before.splitlines(keepends=True), lines))
    overlaps = (len(old) - start for start, line in enumerate(old) if line == new[0])
    return "".join(lines[next((count for count in overlaps if old[-count:] == new[:count]), 0) :])


def _interfaces() -> list[str]:
    devices = sorted(Path("/sys/class/net").glob("*/device"), key=lambda its: ((its / "physfn").exists(), its))
    return [device.parent.name for device in devices[:_MOST_INTERFACES]]
