"""The stacks of live processes, from `py-spy dump` (text and JSON) and from Python's faulthandler."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Any

from rankscope_bundle.errors import InputError
from rankscope_bundle.secrets import mask
from rankscope_ingest.line import Line
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers.hangs.documents import json_documents, json_head, read_whole
from rankscope_ingest.readers.hangs.frames import frame_at
from rankscope_ingest.readers.patterns import number
from rankscope_schemas.facts.base import Origin, Place
from rankscope_schemas.facts.hangs import Frame, Stack, Thread

# Process 4411: python -u train.py --local_rank=3
_PROCESS = re.compile(r"Process (\d{1,9}): ")
# A bare --rank is a node's number to some scripts, and LoRA's rank to others.
_RANK_ARGUMENT = re.compile(r" --(local|global)[_-]rank[ =](\d{1,7})\b")
# === node07 rank 3 ===      RANK=3      (what a script prints above each dump)
_HEADING_TRIGGER = r"^(?:==|##|--).*(?:[Rr]ank|RANK)[ =:_]?\d|^RANK=\d"
_HEADING = re.compile(r"(?i)(?<![a-z_-])(?<!local )rank[ =:_]?(\d{1,7})\b")
# Thread 4411 (idle): "MainThread"      Thread 0x7F3A5C1FF740 (active+gil)
_SPY_THREAD = re.compile(r"Thread (?:0x)?[0-9A-Fa-f]+ \((?:idle|active)")
#     all_reduce (torch/distributed/distributed_c10d.py:2806)      poll (libc.so.6)
_SPY_FRAME = re.compile(r"\s*(?P<function>[^\s:](?:[^:]|::)*?) \((?P<path>[^():]+)(?::(?P<line>\d{1,9}))?\)\s*$")
# Thread 0x00007f3a5c1ff740 (most recent call first):      Current thread 0x00007f3a5c1ff740 [python] (most recent ...
_FAULT_THREAD = re.compile(r"(?:[Tt]hread 0x[0-9a-f]+ (?:\[[^\]]*\] )?|Stack )\(most recent call first\):")
#   File "/srv/app/train.py", line 88 in main
_FAULT_FRAME = re.compile(r'\s*File "(?P<path>[^"]+)", line (?P<line>\d{1,9}) in (?P<function>\S+)')
# [{"pid": 4411, "thread_id": 140705315542720, ... "owns_gil": false, "frames": [{... "short_filename": "train.py",
# After `jq -S` the frames come first, and the thread's own keys may be far down.
_SPY_JSON = re.compile(r'\[\s*\{(?:\s*"pid": ?\d+,\s*"thread_id"|.*?"(?:owns_gil|short_filename)":)', re.DOTALL)
_ENTRY_POINTS = ("<module>", "_run_module_as_main")

# Other processes' lines, or a frame's locals, come between two frames; after this many, the dump has ended.
_PATIENCE_LINES = 200
_MOST_THREADS, _MOST_FRAMES, _LONGEST_FRAME = 64, 200, 1000


@dataclass(slots=True)
class _Dump:
    at: Place
    origin: Origin
    last_line: int
    is_of_crash: bool = False
    threads: list[list[Frame]] = field(default_factory=list)
    main: int | None = None

    def add_frame(self, line: Line, found: re.Match[str]) -> None:
        self.last_line = line.number
        if self.threads and len(self.threads[-1]) < _MOST_FRAMES:
            self.threads[-1].append(frame_at(found["path"], number(found["line"]), found["function"]))

    def add_thread(self, line: Line, is_main: bool = False) -> None:
        self.last_line = line.number
        if len(self.threads) > _MOST_THREADS and self.main != len(self.threads) - 1:
            self.threads.pop()
        self.main = len(self.threads) if is_main else self.main
        self.threads.append([])

    @property
    def ends_in_main_thread(self) -> bool:
        return bool(self.threads and self.threads[-1] and self.threads[-1][-1].function in _ENTRY_POINTS)

    def stacks(self) -> Iterator[Stack]:
        main = len(self.threads) - 1 if self.main is None and self.ends_in_main_thread else self.main
        threads = tuple(Thread(tuple(frames), index == main) for index, frames in enumerate(self.threads) if frames)
        if threads and not self.is_of_crash:
            yield Stack(at=self.at, origin=self.origin, threads=threads)


class _StackReader(Reader):
    """Follows several dumps at once, told apart by their launcher prefixes."""

    def __init__(self) -> None:
        self._open: dict[Origin, _Dump] = {}
        self._last_line = -_PATIENCE_LINES

    def read(self, line: Line) -> Iterator[Stack]:
        dump = self._open.get(line.origin)
        if dump and line.number - dump.last_line > _PATIENCE_LINES:
            yield from self._open.pop(line.origin).stacks()
            dump = None
        if new := self._take(line, line.body[:_LONGEST_FRAME], dump):
            yield from dump.stacks() if dump else ()
            dump = self._open[line.origin] = new
        self._last_line = max(self._last_line, dump.last_line) if dump else self._last_line
        self.following = line.number - self._last_line < _PATIENCE_LINES

    def finish(self) -> Iterator[Stack]:
        for dump in self._open.values():
            yield from dump.stacks()

    def _take(self, line: Line, body: str, dump: _Dump | None) -> _Dump | None:
        """Adds the line to `dump`, or returns the dump that it begins."""
        raise NotImplementedError


class PySpy(_StackReader):
    format = "py-spy"
    triggers = (r"Process \d+: \S*(?:python|ray::|VLLM::|sglang::|pt_|/)", r"Python v\d\.\d+\.\d+ \(", _HEADING_TRIGGER)

    def __init__(self) -> None:
        super().__init__()
        self._process: Line | None = None
        self._heading_rank: int | None = None
        # Unless the first dump has a heading, the headings may stand below the dumps that they belong to.
        self._has_headings: bool | None = None

    def _take(self, line: Line, body: str, dump: _Dump | None) -> _Dump | None:
        if _PROCESS.match(body):
            self._process = line
        elif body.startswith("Python v"):
            return self._begin(line)
        elif _HEADING_TRIGGER in line.hits and (heading := _HEADING.search(body)):
            self._heading_rank = int(heading[1])
        elif dump and _SPY_THREAD.match(body):
            dump.add_thread(line, is_main='"MainThread"' in body)
        elif dump and (frame := _SPY_FRAME.match(body)):
            dump.add_frame(line, frame)
        return None

    def _begin(self, line: Line) -> _Dump:
        process, rank = self._process, self._heading_rank
        self._process = self._heading_rank = None
        if self._has_headings is None:
            self._has_headings = rank is not None
        origin = replace(line.origin, rank=rank) if self._has_headings and rank is not None else line.origin
        if process and process.origin == line.origin and (found := _PROCESS.match(process.body)):
            origin = _with_arguments(replace(origin, pid=int(found[1])), process.body)
        return _Dump((process or line).place(), origin, line.number)


def _with_arguments(origin: Origin, command: str) -> Origin:
    for kind, digits in _RANK_ARGUMENT.findall(command):
        origin = replace(origin, local_rank=int(digits)) if kind == "local" else replace(origin, rank=int(digits))
    return origin


class Faulthandler(_StackReader):
    format = "faulthandler"
    triggers = (r"(?:hread 0x[0-9a-f]+ |\] |Stack )\(most recent call first\)", r"Fatal Python error: ")

    def _take(self, line: Line, body: str, dump: _Dump | None) -> _Dump | None:
        if "Fatal Python error: " in body:
            return _Dump(line.place(), line.origin, line.number, is_of_crash=True)
        if _FAULT_THREAD.search(body):
            if dump and not dump.ends_in_main_thread:  # it is printed last
                dump.add_thread(line)
                return None
            return _Dump(line.place(), line.origin, line.number, threads=[[]])
        if dump and (frame := _FAULT_FRAME.match(body)):
            if dump.threads and not dump.threads[-1]:
                dump.at = line.place()  # the last thread's innermost frame says most
            dump.add_frame(line, frame)
        return None


class PySpyJson:
    format = "py-spy"

    def recognises(self, name: str, head: bytes) -> bool:
        return bool(_SPY_JSON.match(json_head(head[:1024])))

    def read(self, name: str, stream: IO[bytes]) -> Iterator[Stack]:
        for document in json_documents(read_whole(stream)):
            try:
                processes = _threads_by_process(document)
            except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
                raise InputError(f"it is not laid out as py-spy writes it ({mask(repr(error)):.100})") from error
            for pid, threads in processes.items():
                threads.sort(key=lambda thread: not thread.is_main)
                at = Place(name, None, f"process {pid}: {threads[0].frames[0]}")
                yield Stack(at=at, origin=Origin(pid=pid), threads=tuple(threads[:_MOST_THREADS]))


def _threads_by_process(document: Any) -> dict[int, list[Thread]]:
    processes: dict[int, list[Thread]] = defaultdict(list)
    for thread in document:
        frames = thread["frames"][:_MOST_FRAMES]
        if stack := tuple(frame_at(frame["filename"], int(frame["line"]), frame["name"]) for frame in frames):
            processes[int(thread["pid"])].append(Thread(stack, thread.get("thread_name") == "MainThread"))
    return processes
