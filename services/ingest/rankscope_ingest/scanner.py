"""Hands the lines of one file to the readers that asked for them, and folds what they state."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from rankscope_bundle.errors import InputError
from rankscope_bundle.key_files import KeyLines
from rankscope_bundle.secrets import mask, may_hold_secrets
from rankscope_ingest.folding import Folder
from rankscope_ingest.line import Block, Line
from rankscope_ingest.prefixes import may_be_tangled, untangle
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers import READERS
from rankscope_ingest.triggers import NO_HITS, HitLine, Hits, Triggers, line_end
from rankscope_schemas.facts import AnyFact

# [  412.118305] NVRM: ...      [Sat Mar 28 16:06:41 2026] NVRM: ...      Mar 28 16:06:41 node07 kernel: NVRM: ...
_KERNEL_LINE = re.compile(
    rb"(?:\[[ \d]{5,9}\.\d{6}\]|\[\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}\]) NVRM: |[\w :.+-]{15,35} [\w.-]+ kernel: "
)
_MOST_FAILURES = 3
_FEWEST_CHECKED_TOGETHER = 8


@cache
def triggers() -> Triggers:
    return Triggers(READERS)


@dataclass(slots=True, eq=False)
class Reading:
    """One reader at work on one file. One that raises loses that line, and the file is listed as failed."""

    reader: Reader
    folder: Folder = field(default_factory=Folder)
    failures: list[tuple[int, str]] = field(default_factory=list)  # by the line's number
    recognised: bool = False

    def fail(self, number: int, error: Exception) -> None:
        if len(self.failures) < _MOST_FAILURES:
            if isinstance(error, InputError):
                self.failures.append((number, f"at line {number}, {error}"))
            else:
                why = f"the {self.reader.format} reader could not read line {number}: {mask(repr(error)):.200}"
                self.failures.append((number, why))

    def take_facts(self) -> list[AnyFact]:
        facts, self.folder = self.folder.facts(), Folder()
        return facts

    def go_on_with(self, later: "Reading", its_facts: Iterable[AnyFact]) -> None:
        """Takes over from a new reader that began where this one was at rest."""
        self.recognised |= self.reader.recognised or later.recognised
        self.folder.add_all(self.reader.finish())
        self.reader = later.reader
        self.failures += later.failures
        self.folder.add_all(its_facts)


class FileScan:
    """One pass over one file, or over a stretch of it that starts at line `number`."""

    def __init__(self, file: str, number: int = 1) -> None:
        self.readings: dict[type[Reader], Reading] = {}
        self.file = file
        self._block = Block(file, number, b"")  # the latest, whose lines are counted only if another follows
        self._followers: list[type[Reader]] = []
        self._key_lines = KeyLines()

    @property
    def number(self) -> int:
        """Of the next line."""
        return self._block.number_at(len(self._block.data))

    @property
    def fact_count(self) -> int:
        return sum(len(reading.folder) for reading in self.readings.values())

    def skip_to(self, number: int) -> None:
        self._block = Block(self.file, number, b"")

    def feed(
        self, data: bytes, hit_lines: Sequence[HitLine] | None = None, only: Collection[type[Reader]] | None = None
    ) -> None:
        """`data` is what `plain` gives. With `only`, the other readers get none of it."""
        block = self._block = Block(self.file, self.number, data)
        self._followers = [
            kind for kind, its in self.readings.items() if its.reader.following and (only is None or kind in only)
        ]
        position = 0
        of_blocks: set[type[Reader]] = set()
        wanted: dict[frozenset[str], Sequence[type[Reader]]] = {}
        hit_lines = triggers().hit_lines(data) if hit_lines is None else hit_lines
        are_plain = _are_plain(data, hit_lines)
        for start, end, hits in hit_lines:
            if (kinds := wanted.get(hits.triggers)) is None:
                its = [kind for kind in hits.readers if only is None or kind in only]
                of_blocks.update(kind for kind in its if kind.takes_blocks)
                kinds = wanted[hits.triggers] = [kind for kind in its if not kind.takes_blocks]
            if self._followers:
                self._follow(block, position, start)
            if kinds and kinds[0].skips_kernel_lines and len(kinds) == 1 and _KERNEL_LINE.match(data, start):
                kinds = ()
            if kinds or self._followers:
                self._deliver(block, start, end, hits, kinds, are_plain)
            position = end + 1
        self._follow(block, position, len(data))
        for kind in of_blocks:
            self._read_block(kind, block)

    def finish(self) -> tuple[list[AnyFact], list[str], list[str]]:
        """The facts, the formats, and what failed."""
        readings = [self.readings[kind] for kind in sorted(self.readings, key=READERS.index)]
        for reading in readings:
            try:
                reading.folder.add_all(list(reading.reader.finish()))
            except Exception as error:
                reading.fail(self.number, error)
        formats = {
            its.reader.format
            for its in readings
            if its.folder or its.failures or its.recognised or its.reader.recognised
        }
        failures = sorted(failure for reading in readings for failure in reading.failures)[:_MOST_FAILURES]
        return [fact for its in readings for fact in its.folder.facts()], sorted(formats), [why for _, why in failures]

    def _follow(self, block: Block, position: int, stop: int) -> None:
        while self._followers and position < stop:
            end = line_end(block.data, position)
            self._deliver(block, position, end, NO_HITS, (), is_plain=False)
            position = end + 1

    def _deliver(
        self, block: Block, start: int, end: int, hits: Hits, kinds: Sequence[type[Reader]], is_plain: bool
    ) -> None:
        number, text = block.number_at(start), block.data[start:end].decode("utf-8", "replace")
        if self._followers or not is_plain:
            text = self._key_lines.mask(text)
        for piece in (text,) if is_plain or text[:1] == "{" else untangle(text):
            line = Line(self.file, number, piece, hits.triggers, is_plain)
            receivers: Iterable[type[Reader]] = kinds
            if self._followers:
                receivers, self._followers = dict.fromkeys((*self._followers, *kinds)), []
            for kind in receivers:
                reading = self.readings.get(kind) or self.readings.setdefault(kind, Reading(kind()))
                reader = reading.reader
                try:
                    facts = list(reader.read(line))
                except Exception as error:
                    reading.fail(number, error)
                    reader.following = False
                    continue
                if facts:
                    reading.folder.add_all(facts)
                if reader.following:
                    self._followers.append(kind)
                if reader.recognised:
                    reading.recognised = True

    def _read_block(self, kind: type[Reader], block: Block) -> None:
        reading = self.readings.get(kind) or self.readings.setdefault(kind, Reading(kind()))
        try:
            reading.folder.add_all(reading.reader.read_block(block))
        except Exception as error:
            reading.fail(block.first_number, error)


def _are_plain(data: bytes, hit_lines: Sequence[HitLine]) -> bool:
    """Whether none of them needs to be masked or untangled. Of a few lines, it is quicker to ask each."""
    if len(hit_lines) < _FEWEST_CHECKED_TOGETHER:
        return False
    lines = b"\n".join([data[start:end] for start, end, _ in hit_lines])
    return not may_hold_secrets(lines) and not may_be_tangled(lines)
