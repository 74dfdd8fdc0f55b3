"""NCCL's RAS reports (`ncclras`, or `nc localhost 28028`), as text and as JSON. A file may hold several queries."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from rankscope_ingest.line import Line
from rankscope_ingest.reader import Reader
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.hangs import RasLag, RasLevel, RasPeer, RasProcess, RasReport

State = Literal["answers", "unresponsive", "dead"]

# NCCL version 2.27.7 compiled with CUDA 12.8
_BANNER = re.compile(r"[NR]CCL version \S+ compiled with ")
#       4          8            1         32       32      (nodes, processes per node, GPUs per process, totals)
_TOTALS = re.compile(r"(?:\d+\s+){2}(?:\d+\s+\d+\s+)?(\d{1,7})$")
#     0         1         4       7-8        32        32   RUNNING  INCOMPLETE
_GROUP = re.compile(r"(\d+)\s+\d+\s+\d+\s+[\d-]+\s+(\d{1,7})\s+\d+\s+[A-Z]+\s+[A-Z]+$")
# #0-0 (27a079b828ff1a75) MISMATCH
_COMMUNICATOR = re.compile(r"#(\d+)-\d+ \(([0-9a-f]+)\) [A-Z]+")
# Communicator ranks have different AllReduce operation counts      Communicator ranks have different status
_DIFFERENT = re.compile(r"Communicator ranks have different (?:(\w+) operation counts)?")
# 26 ranks have launched up to operation 6650      Rank 3 has not launched any operations -- GPU 3 managed by ...
_LEVEL = re.compile(r"(?:(\d{1,7}) ranks have|Rank \d+ has) (?:launched up to operation (\d{1,19})|not launched any)")
# Rank 2 -- GPU 2 managed by process 483074 on node 172.16.64.210      GPU 0 (NVML 4) managed by ...
_RANK = re.compile(r"Rank (\d{1,7}) .*?-- GPU (\d+)(?: \(NVML (\d+)\))? managed by process (\d{1,9}) on node (\S+)")
# Process 3487984 on node 172.16.64.213 managing GPU 5
_PROCESS = re.compile(r"Process (\d{1,9}) on node (\S+) managing GPUs? (?:(\d+)(?: \(NVML (\d+)\))?$)?")
# The missing rank: 21
_OLD_MISSING = re.compile(r"The missing rank: (\d{1,7})$")
# "nvml_dev": 3,      "missing_ranks": [
_PAIR = re.compile(r'"(\w{1,40})"\s*:\s*"?([\w.:-]{0,100})')

# No report has this many lines in a row that say nothing to these readers.
_PATIENCE_LINES = 50
_LONGEST_LINE = 400


@dataclass(slots=True)
class _Counts:
    """One operation in one communicator: for each number launched, how many ranks and which."""

    at: Place
    sizes: dict[int, int] = field(default_factory=dict)
    listed: dict[int, list[RasProcess]] = field(default_factory=lambda: defaultdict(list))


class _RasReader(Reader):
    format = "nccl-ras"

    def __init__(self) -> None:
        self._last_line = -_PATIENCE_LINES
        self._reset()

    def _reset(self) -> None:
        self._at: Place | None = None
        self._world_size: int | None = None
        self._peers: dict[RasProcess, RasPeer] = {}
        self._counts: dict[tuple[str, str], _Counts] = {}

    def _add_peer(self, peer: RasPeer) -> None:
        known = self._peers.setdefault(peer.process, peer)
        if peer.state == "dead" or (known.state == "answers" != peer.state):
            known = replace(known, state=peer.state, at=peer.at)
        self._peers[peer.process] = known if peer.rank is None else replace(known, rank=peer.rank)

    def finish(self) -> Iterator[RasReport]:
        if self._at:
            lags = []
            for (communicator, operation), counts in self._counts.items():
                levels = tuple(RasLevel(n, size, tuple(counts.listed[n])) for n, size in sorted(counts.sizes.items()))
                if len(levels) > 1:
                    lags.append(RasLag(communicator=communicator, operation=operation, levels=levels, at=counts.at))
            peers = tuple(self._peers.values())
            yield RasReport(at=self._at, world_size=self._world_size, peers=peers, lags=tuple(lags))
        self._reset()


class RasText(_RasReader):
    triggers = (
        r"CCL version \S+ compiled with ",
        r"\(total\) +per node",
        r"#\d-\d+ \([0-9a-f]+\) [A-Z]",
        r"job process",
    )

    def _reset(self) -> None:
        super()._reset()
        self._sizes: dict[str, int] = {}  # of the communicators in each row of the table
        self._expects_totals = self._is_world = False
        self._communicator = ""
        self._operation: str | None = None
        self._launched = 0
        self._state: State = "answers"

    def read(self, line: Line) -> Iterator[RasReport]:
        text = " ".join(line.body[:_LONGEST_LINE].split())
        is_second_table = text.startswith("Communicators...") and self._sizes
        if _BANNER.search(text) or is_second_table or (text == "Job summary" and self._world_size):
            yield from self.finish()
            self._last_line = line.number
        elif self._read_heading(text) or self._read_detail(line, text):
            self._at = self._at or line.place()
            self._last_line = line.number
        self.following = line.number - self._last_line < _PATIENCE_LINES

    def _read_heading(self, text: str) -> bool:
        if text.startswith("(total)"):
            self._expects_totals = text.endswith("(total)")
        elif self._expects_totals and (found := _TOTALS.match(text)):
            self._world_size, self._expects_totals = int(found[1]), False
        elif found := _GROUP.match(text):
            self._sizes[found[1]] = int(found[2])
        elif found := _COMMUNICATOR.match(text):
            self._communicator, self._operation = found[2].lstrip("0"), None
            self._is_world = self._sizes.get(found[1], 0) == self._world_size
        elif found := _DIFFERENT.match(text):
            self._operation = found[1]
        elif "job process" in text and ("considered dead" in text or text.startswith("Missing communicator data")):
            self._state = "dead" if "considered dead" in text else "unresponsive"
        else:
            return False
        return True

    def _read_detail(self, line: Line, text: str) -> bool:
        counts = None
        if self._operation:
            counts = self._counts.setdefault((self._communicator, self._operation), _Counts(line.place()))
        if counts and (level := _LEVEL.match(text)):
            self._launched = int(level[2] or 0)
            counts.sizes[self._launched] = int(level[1] or 1)
            counts.at = line.place() if self._launched == min(counts.sizes) else counts.at
        if found := _RANK.match(text):
            process, rank = RasProcess(found[5], int(found[4])), int(found[1]) if self._is_world else None
            self._add_peer(RasPeer(process=process, at=line.place(), gpu=int(found[3] or found[2]), rank=rank))
            if counts and process not in counts.listed[self._launched][:1]:
                counts.listed[self._launched].append(process)
        elif self._state != "answers" and (found := _PROCESS.match(text)):
            gpu = int(found[4] or found[3]) if found[3] else None
            process = RasProcess(found[2], int(found[1]))
            self._add_peer(RasPeer(process=process, at=line.place(), gpu=gpu, state=self._state))
        elif self._is_world and len(self._peers) == 1 and (found := _OLD_MISSING.match(text)):
            self._add_peer(replace(*self._peers.values(), rank=int(found[1])))
        return bool(found or (counts and _LEVEL.match(text)))


@dataclass(slots=True)
class _Row:
    communicator: str
    size: int
    at: Place
    values: dict[str, str]


class RasJson(_RasReader):
    """Reads keys and values in order, not the document: NCCL 2.28 leaves out a comma, and people cut off the end."""

    triggers = (r'"communicators_count"',)

    def _reset(self) -> None:
        super()._reset()
        self._rows: list[_Row] = []
        self._communicator, self._size = "", 0

    def read(self, line: Line) -> Iterator[RasReport]:
        place: Place | None = None
        for key, value in _PAIR.findall(line.body):
            self._last_line = line.number
            if key == "communicators_count":
                yield from self.finish()
                self._at = line.place()
            elif key == "hash":
                self._communicator = value.removeprefix("0x").lstrip("0")
            elif key == "size" and value.isdecimal():
                self._size = int(value)
            elif key == "rank":
                place = place or line.place()
                self._rows.append(_Row(self._communicator, self._size, place, {key: value}))
            elif self._rows and key not in self._rows[-1].values:
                self._rows[-1].values[key] = value
                if value == "true" and key in ("unresponsive", "considered_dead"):
                    self._rows[-1].at = place or line.place()
        self.following = line.number - self._last_line < _PATIENCE_LINES

    def finish(self) -> Iterator[RasReport]:
        rows = [
            row for row in self._rows if all(row.values.get(key, "").isdecimal() for key in ("rank", "pid", "nvml_dev"))
        ]
        gpus = {(row.values.get("host"), row.values["pid"], row.values["nvml_dev"]) for row in rows}
        largest = max((row.size for row in rows), default=0)
        self._world_size = largest if largest >= len(gpus) > 0 else None
        for row in rows:
            self._add_row(row)
        return super().finish()

    def _add_row(self, row: _Row) -> None:
        values = row.values
        process = RasProcess(values.get("host", ""), int(values["pid"]))
        state: State = "unresponsive" if values.get("unresponsive") == "true" else "answers"
        state = "dead" if values.get("considered_dead") == "true" else state
        rank = int(values["rank"]) if row.size == self._world_size else None
        self._add_peer(RasPeer(process=process, at=row.at, gpu=int(values["nvml_dev"]), rank=rank, state=state))
        for operation, value in values.items():
            # Operations have capitals. Sends and receives differ between the ranks of a healthy job.
            if operation[0].isupper() and not operation.startswith(("Send", "Recv")) and value.isdecimal():
                counts = self._counts.setdefault((row.communicator, operation), _Counts(row.at))
                counts.at = row.at if int(value) < min(counts.sizes, default=0) else counts.at
                counts.sizes[int(value)] = counts.sizes.get(int(value), 0) + 1
                counts.listed[int(value)].append(process)
