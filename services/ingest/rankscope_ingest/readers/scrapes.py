"""Reads the samples of Prometheus scrapes by the block.

Every line of a scrape counts, but the same names and label sets come again and again. So each is parsed, and searched
for secrets and time stamps, only once. A line with anything unusual in it is read as any other log's line is.
"""

import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Generic, TypeVar

from rankscope_ingest.line import Block, Line
from rankscope_ingest.prefixes import untangle
from rankscope_ingest.readers import prometheus
from rankscope_ingest.series import Sample
from rankscope_ingest.stamps import find_stamp
from rankscope_schemas.facts.base import Origin

T = TypeVar("T")

# node07: DCGM_FI_DEV_GPU_TEMP      What stands before the labels: any launcher prefixes, then the name.
_HEAD = re.compile(r"((?:.{0,200}\W)?)(\w{1,100})")
_BRACE = ord("{")  # a number is found in bytes several times faster than bytes are
_LONGEST_HEAD_BYTES = 1024
_LONGEST_LABELS = 4096
_MOST_REMEMBERED = 2**18  # names and label sets; a pdsh of 512 node_exporters has fewer names


class Scrapes(Generic[T]):
    """`wanted` finds the lines to read. `describe` gives what a reader makes of a line's origin and its labels' text.

    The first line of each block in which `telling` is found is read too: it shows the format, if nothing else does.
    A line of a metric in `naming` is read for its labels alone, and so may be passed over once they are known.
    `describe` should be no method of the reader: that cycle would keep each file's samples while the collector is off.
    """

    def __init__(
        self,
        wanted: str,
        describe: Callable[[Origin, str], T],
        telling: str | None = None,
        naming: frozenset[str] = frozenset(),
    ) -> None:
        self._wanted, self._describe, self._telling = re.compile(wanted), describe, re.compile(telling or wanted)
        self._naming = naming
        self._heads: dict[bytes, tuple[str, str, dict[bytes, T] | None]] = {}  # prefix, name, and label sets if wanted
        self._label_sets: dict[str, dict[bytes, T]] = {}  # by prefix
        self._described: dict[tuple[Origin, str], T] = {}
        self._remembered = 0

    def samples(self, block: Block) -> Iterator[tuple[str, T, str, Sample]]:
        """The name, the description, the value as printed, and the sample, whose value is NaN if that is no number."""
        file, heads, naming = block.file, self._heads, self._naming
        is_told, last_tail = False, None
        for number, line in _lines(block):
            head, brace, rest = line.partition(b"{")
            if not is_told and self._telling.search(_text(line)):
                is_told = brace != b""
                yield from self._read_with_care(file, number, line)
                continue
            if not brace:
                if not line.startswith(b"#") and self._wanted.search(_text(line)):
                    yield from self._read_with_care(file, number, line)
                continue
            prefix, name, label_sets = heads.get(head) or self._learn_head(head)
            if label_sets is None:
                if (not name or _BRACE in rest) and self._wanted.search(_text(line)):
                    yield from self._read_with_care(file, number, line)
                continue
            labels, _, tail = rest.rpartition(b"} ")
            if (described := label_sets.get(labels)) and name in naming:
                continue
            try:
                if tail != last_tail:
                    digits, _, timestamp = tail.decode().removesuffix("\n").partition(" ")
                    value, time, last_tail = float(digits), prometheus.checked_stamp(timestamp), tail
                described = described or self._learn_labels(prefix, labels, label_sets)
            except ValueError:
                last_tail = None
                yield from self._read_with_care(file, number, line)
                continue
            yield name, described, digits, Sample(value, (file, number, line), time)

    def _read_with_care(self, file: str, number: int, data: bytes) -> Iterator[tuple[str, T, str, Sample]]:
        text = _text(data)
        for piece in [text] if text.startswith("{") else untangle(text):
            line = Line(file, number, piece)
            if found := prometheus.SAMPLE.match(line.body):
                name, labels, digits, timestamp = found.groups()
                sample = Sample(_number(digits), line, prometheus.stamp(timestamp))
                yield name, self._description(line.origin, labels or ""), digits, sample

    def _learn_head(self, head: bytes) -> tuple[str, str, dict[bytes, T] | None]:
        if len(head) > _LONGEST_HEAD_BYTES or not (parts := _head_parts(head, self._wanted.pattern)):
            return "", "", None
        self._make_room()
        prefix, name, is_wanted = parts
        label_sets = self._label_sets.setdefault(prefix, {}) if is_wanted else None
        self._heads[head] = prefix, name, label_sets
        return prefix, name, label_sets

    def _learn_labels(self, prefix: str, labels: bytes, label_sets: dict[bytes, T]) -> T:
        text = _text(labels)
        if not 0 < len(text) <= _LONGEST_LABELS or (origin := _plain_origin(prefix, text)) is None:
            raise ValueError("each line with these labels needs care")
        self._make_room()
        label_sets[labels] = self._description(origin, text)
        return label_sets[labels]

    def _description(self, origin: Origin, labels: str) -> T:
        if (described := self._described.get((origin, labels))) is None:
            self._make_room()
            described = self._described[origin, labels] = self._describe(origin, labels)
        return described

    def _make_room(self) -> None:
        self._remembered += 1
        if self._remembered > _MOST_REMEMBERED:
            self._heads.clear()
            self._label_sets.clear()
            self._described.clear()
            self._remembered = 0


@lru_cache(maxsize=4096)
def node_in(origin: Origin) -> Origin:
    """An exporter describes a host, whichever process asked it."""
    return Origin(host=origin.host, task=origin.task, label=origin.label, pod=origin.pod)


def _lines(block: Block) -> Iterable[tuple[int, bytes]]:
    lines = enumerate(io.BytesIO(block.data), block.first_number)  # a third of the time that `split` takes
    if b"\r" in block.data:  # curl's progress meter redraws itself
        return ((number, piece) for number, line in lines for piece in line.split(b"\r"))
    return lines


def _text(line: bytes) -> str:
    return line.decode("utf-8", "replace").removesuffix("\n")


@lru_cache(maxsize=2**10)
def _head_parts(head: bytes, wanted: str) -> tuple[str, str, bool] | None:
    """The prefix, the name, and whether that is wanted. Each host's file has the same."""
    found = _HEAD.fullmatch(_text(head))
    return (found[1], found[2], bool(re.search(wanted, found[2] + "{"))) if found else None


@lru_cache(maxsize=2**13)
def _plain_origin(prefix: str, labels: str) -> Origin | None:
    """Whose the lines with this prefix and these labels are, if they are whole samples with no secret and no date."""
    text = f"{prefix}n{{{labels}}} 0"
    line = Line("", 0, text)
    found = prometheus.SAMPLE.match(line.body)
    is_plain = (
        found and found[2] == labels and line.text == text and not find_stamp(text) and [*untangle(text)] == [text]
    )
    return line.origin if is_plain else None


def _number(digits: str) -> float:
    try:
        return float(digits)
    except ValueError:
        return math.nan
