"""`rankscope probe run --format json`, also minified, with sorted keys, cut off, or inside a job's output."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rankscope_ingest.line import Line
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers.gpu_tools.json_walk import JsonWalk, looks_like_json
from rankscope_ingest.stamps import find_stamp
from rankscope_schemas.facts.base import Origin, Place, Stamp
from rankscope_schemas.facts.job import Setting
from rankscope_schemas.facts.network import Probe, ProbeFault

# "format": "rankscope-probe/1",
_TRIGGER = r'"format"\s*:\s*"rankscope-probe/1"'
_START = re.compile(_TRIGGER)
_LONGEST_GAP = 1000  # lines of other output in a row, after which the document counts as cut off


@dataclass
class _Document:
    at: Place
    walk: JsonWalk = field(default_factory=JsonWalk)
    last_line: int = 0
    time: Stamp | None = None
    faults: list[ProbeFault] = field(default_factory=list)
    nodes: int = 0
    pairwise: bool = False
    sound: list[str] = field(default_factory=list)
    entry: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    entry_at: Place | None = None


class ProbeJson(Reader):
    """The result is about the nodes, and whoever prints it is not its subject: the facts have no origin."""

    format = "rankscope-probe"
    triggers = (_TRIGGER,)

    def __init__(self) -> None:
        self._open: dict[Origin, _Document] = {}

    def read(self, line: Line) -> Iterator[Probe | Setting]:
        text = line.body
        if found := _START.search(text):
            yield from self._close(line.origin)
            self._open[line.origin], text = _Document(line.place(found[0])), text[found.start() :]
        if (document := self._open.get(line.origin)) and looks_like_json(text):
            document.last_line = line.number
            for path, value in document.walk.feed(text):
                if not path and value is None:
                    yield from self._close(line.origin)
                    break
                _take(document, line, path, value)
        self.following = any(line.number - one.last_line < _LONGEST_GAP for one in self._open.values())

    def _close(self, origin: Origin) -> Iterator[Probe | Setting]:
        if not (document := self._open.pop(origin, None)) or not (document.nodes or document.faults):
            return  # one whose entries were not read must not pass for a clean one
        yield Probe(
            at=replace(document.at, time=document.time),
            nodes=document.nodes,
            pairwise=document.pairwise,
            sound=tuple(document.sound),
            faults=tuple(document.faults),
        )
        if drill := next((fault for fault in document.faults if fault.simulated), None):
            yield Setting(at=drill.at, group="job", name="simulated", value="true")

    def finish(self) -> Iterator[Probe | Setting]:
        for origin in list(self._open):
            yield from self._close(origin)


def _take(document: _Document, line: Line, path: list[str], value: str | None) -> None:
    match path, value:
        case ["measured_at"], str():
            document.time = find_stamp(value)
        case ["mode"], "pairwise":
            document.pairwise = True
        case ["nodes" | "links", key], str():
            document.entry[key].append(value)
            if key == "summary":
                document.entry_at = replace(line.place(value), time=None)
        case ["nodes" | "links" as part], None:
            _end_entry(document, is_node=part == "nodes")


def _end_entry(document: _Document, *, is_node: bool) -> None:
    entry, at = document.entry, document.entry_at
    document.entry, document.entry_at = defaultdict(list), None
    hosts, status = tuple(entry["name" if is_node else "ends"]), "".join(entry["status"])
    if not at or len(hosts) != (1 if is_node else 2):
        return
    document.nodes += is_node
    if status == "ok" and entry["compared"] == ["true"]:
        document.sound += hosts
    elif status in ("straggler", "slow", "unreachable"):
        fault = ProbeFault(
            at=at,
            hosts=hosts,
            reachable=status != "unreachable",
            ratio=_ratio(entry["time_s"], entry["reference_s"]),
            simulated=entry["simulated"] == ["true"],
        )
        document.faults.append(fault)


def _ratio(time_s: list[str], reference_s: list[str]) -> float | None:
    try:
        ratio = float(time_s[0]) / float(reference_s[0])
    except (IndexError, ValueError, ZeroDivisionError):
        return None
    return ratio if 0 < ratio < float("inf") else None
