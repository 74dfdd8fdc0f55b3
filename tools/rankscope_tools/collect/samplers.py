"""Runs the table's samplers until they are told to stop."""

import math
import os
import select
import shlex
import tempfile
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from rankscope_cluster.programs import Outcome
from rankscope_tools.collect import terminals
from rankscope_tools.collect.keeper import Keeper, not_started, reason_for, text_of
from rankscope_tools.collect.manifest import Manifest
from rankscope_tools.collect.spool import Spool
from rankscope_tools.collect.table import Item

_PART_BYTES = 4 << 20  # four hours of the widest table, from eight GPUs
_MOST_PROCESSES_S = 200  # pidstat takes 45 µs for each, so this is under 1% of a core


class Samplers:
    def __init__(self, manifest: Manifest, keeper: Keeper, interval_s: float) -> None:
        self._manifest, self._keeper = manifest, keeper
        self._seconds = math.ceil(interval_s)  # the programs take whole seconds
        self._stopped = threading.Event()
        self._wakes, self._wake = os.pipe()
        self.threads: list[threading.Thread] = []

    def start(self, items: Iterable[Item]) -> None:
        self.threads += [self._manifest.in_background(item.name, partial(self._sample, item)) for item in items]

    def stop(self) -> None:
        self._stopped.set()
        os.write(self._wake, b".")

    def _sample(self, item: Item) -> None:
        path = self._manifest.folder / item.file
        spool, seconds = Spool(path, _PART_BYTES), self._seconds
        if item.reads_all_processes:
            seconds = max(seconds, math.ceil(len(list(Path("/proc").glob("[0-9]*"))) / _MOST_PROCESSES_S))
        for template in item.commands:
            words = template.format(seconds=seconds, at_most_10=min(seconds, 10)).split()
            line = shlex.join(words)
            # Each part needs its header and its date, so the program starts anew for it.
            while (outcome := self._run(words, spool)).state == "ran" and spool.is_full and not self._stopped.is_set():
                spool.turn()
            file = item.file if path.exists() else None
            self._manifest.note(item.name, outcome.state, reason_for(outcome), when="during", command=line, file=file)
            if outcome.state == "ran" or self._stopped.is_set():
                return
            if outcome.state == "missing":
                break
        if item.from_proc:
            while self._tabulate(item.from_proc(), spool, seconds):
                spool.turn()
            self._manifest.note(f"{item.name} from /proc", "ran", when="during", file=item.file)

    def _run(self, words: list[str], spool: Spool) -> Outcome:
        reading, writing = terminals.terminal()
        with os.fdopen(reading, "rb", 0), tempfile.TemporaryFile() as errors:
            try:
                with os.fdopen(writing, "wb", 0) as inlet:
                    process = self._keeper.start(words, inlet, errors)
            except OSError as error:
                return not_started(words[0], error)
            has_ended, last = False, b""
            try:
                while not (has_ended or spool.is_full or self._stopped.is_set()):
                    if reading in select.select([reading, self._wakes], [], [])[0]:
                        spool.write(data := terminals.read(reading))
                        has_ended, last = not data, data or last
                        self._stopped.wait(0.05)  # one read then takes the whole report
            finally:
                self._keeper.stop(process)
            while not has_ended and select.select([reading], [], [], 0)[0] and (data := terminals.read(reading)):
                spool.write(data)
            # A signal is no failure: Slurm can send one to every process of a job that it ends.
            if has_ended and (code := process.returncode) and code > 0:
                return Outcome("failed", code, last.decode(errors="replace"), text_of(errors))
            return Outcome("ran")

    def _tabulate(self, reports: Iterator[str], spool: Spool, seconds: int) -> bool:
        """Whether there is more to do."""
        for report in reports:
            spool.write(report.encode())
            if spool.is_full or self._stopped.wait(seconds):
                break
        return spool.is_full and not self._stopped.is_set()
