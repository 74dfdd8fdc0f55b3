"""Searches a block of text with Hyperscan, so that only the lines that a reader asked for reach Python."""

import re
import threading
from collections.abc import Sequence
from typing import NamedTuple

import hyperscan

from rankscope_bundle.compiled import compiled
from rankscope_ingest.reader import Reader

# A progress bar redraws itself after `\r`: each piece is read as a line, under the same number.
_LINE_END = re.compile(rb"[\r\n]|\Z")
_MOST_COMBINATIONS = 4096


class Hits(NamedTuple):
    """The triggers that match one line, and their readers."""

    triggers: frozenset[str]
    readers: tuple[type[Reader], ...]
    differs_after: bytes | None = None  # of a line that is printed twice


HitLine = tuple[int, int, Hits]  # its start and its end in the block
NO_HITS = Hits(frozenset(), ())


class Triggers:
    """The compiled triggers of some readers. Safe to share between threads."""

    def __init__(self, readers: Sequence[type[Reader]]) -> None:
        self._owners: list[tuple[str, type[Reader]]] = []
        flags = []
        for reader in readers:
            for triggers, flag in ((reader.triggers, 0), (reader.sampled_triggers, hyperscan.HS_FLAG_SINGLEMATCH)):
                self._owners += [(trigger, reader) for trigger in triggers]
                flags += [hyperscan.HS_FLAG_MULTILINE | flag] * len(triggers)
        self._database = compiled([trigger for trigger, _ in self._owners], flags)
        self._local = threading.local()
        self._combinations: dict[tuple[int, ...], Hits] = {}

    def hit_lines(self, block: bytes) -> list[HitLine]:
        lines: list[HitLine] = []
        has_bars = b"\r" in block
        start = end = -1
        numbers: tuple[int, ...] = ()
        for match_end, number in self._matches(block):
            if match_end <= end + 1 and numbers:
                if number not in numbers:
                    numbers += (number,)
                continue
            if numbers:
                lines.append((start, end, self._combinations.get(numbers) or self._combine(numbers)))
            floor, numbers = end + 1, (number,)
            start = block.rfind(b"\n", floor, match_end - 1) + 1 or floor
            if has_bars:
                start = block.rfind(b"\r", start, match_end - 1) + 1 or start
                end = line_end(block, start)
            elif (end := block.find(b"\n", start)) < 0:
                end = len(block)
        if numbers:
            lines.append((start, end, self._combinations.get(numbers) or self._combine(numbers)))
        return _without_second_printings(block, lines)

    def _matches(self, block: bytes) -> list[tuple[int, int]]:
        """The end offset and the trigger's number of each match, in order."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = hyperscan.Scratch(self._database)
        found: list[tuple[int, int]] = []
        self._database.scan(
            block,
            match_event_handler=lambda number, _start, end, _flags, _context: found.append((end, number)),
            scratch=self._local.scratch,
        )
        found.sort()
        return found

    def _combine(self, numbers: tuple[int, ...]) -> Hits:
        owners = [self._owners[number] for number in numbers]
        triggers, readers = zip(*owners, strict=True)
        differs_after = readers[0].printed_twice.get(triggers[0]) if len(owners) == 1 else None
        hits = Hits(frozenset(triggers), tuple(dict.fromkeys(readers)), differs_after)
        if len(self._combinations) < _MOST_COMBINATIONS:
            self._combinations[numbers] = hits
        return hits


def _without_second_printings(block: bytes, lines: list[HitLine]) -> list[HitLine]:
    kept, begun = [], dict[bytes, bytes]()
    for line in lines:
        if words := line[2].differs_after:
            head, _, tail = block[line[0] : line[1]].rpartition(words)
            if begun.pop(head := head.rstrip(), tail) != tail:
                continue
            begun[head] = tail
        kept.append(line)
    return kept


def line_end(block: bytes, start: int) -> int:
    found = _LINE_END.search(block, start)
    assert found  # it matches at the end of the block, too
    return found.start()
