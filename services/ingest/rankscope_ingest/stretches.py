"""Shares one large file among workers, with the same result as one pass over it.

A worker searches a stretch of the file, and reads it with new readers of those kinds that can be at rest. What such a
reader states counts only if the one before it was indeed at rest where the stretch begins. Otherwise, and for all other
kinds, this process reads the lines that the worker found.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rankscope_bundle.text import count_lines, plain
from rankscope_ingest.parcels import Parcel
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers import READERS
from rankscope_ingest.scanner import FileScan, Reading, triggers
from rankscope_ingest.triggers import HitLine
from rankscope_ingest.workers import Pool

_BLOCKS_IN_A_STRETCH = 4
_CAN_REST = frozenset(kind for kind in READERS if kind.is_at_rest is not Reader.is_at_rest)


@dataclass(frozen=True, slots=True)
class _Stretch:
    readings: dict[type[Reader], tuple[Reading, Parcel]]
    hit_lines: list[list[HitLine]]  # in each block, for the kinds that cannot be at rest
    end_number: int


def scan_in_stretches(scan: FileScan, blocks: Iterable[bytes], pool: Pool) -> None:
    """Whatever `blocks` raises is raised once the text before it has been read."""
    under_way: deque[tuple[Sequence[bytes], Callable[[], _Stretch]]] = deque()
    stretch: list[bytes] = []
    number: int | None = None  # of the next stretch's first line

    def hand_over() -> None:
        nonlocal number, stretch
        number = number or scan.number
        under_way.append((stretch, pool.submit(_read, scan.file, number, stretch)))
        number, stretch = number + sum(map(count_lines, stretch)), []

    try:
        for block in blocks:
            if not pool.takes(len(block)):
                scan.feed(plain(block))
                continue
            stretch.append(block)
            if len(stretch) == _BLOCKS_IN_A_STRETCH:
                hand_over()
            if len(under_way) > pool.count + 1:
                _take_in(scan, *under_way.popleft())
    finally:
        if stretch:
            hand_over()
        while under_way:
            _take_in(scan, *under_way.popleft())


def _read(file: str, number: int, blocks: Sequence[bytes]) -> _Stretch:
    scan, left = FileScan(file, number), []
    for block in map(plain, blocks):
        hit_lines = triggers().hit_lines(block)
        scan.feed(block, hit_lines, _CAN_REST)
        left.append([line for line in hit_lines if not _CAN_REST.issuperset(line[2].readers)])
    readings = {kind: (reading, Parcel(reading.take_facts())) for kind, reading in scan.readings.items()}
    return _Stretch(readings, left, scan.number)


def _take_in(scan: FileScan, blocks: Sequence[bytes], result: Callable[[], _Stretch]) -> None:
    stretch = result()
    busy = {kind for kind, its in scan.readings.items() if kind in _CAN_REST and not its.reader.is_at_rest(scan.number)}
    own = set(READERS) - _CAN_REST | busy
    is_following = any(its.reader.following for kind, its in scan.readings.items() if kind in own)
    if busy or is_following or any(stretch.hit_lines):
        for block, hit_lines in zip(blocks, stretch.hit_lines, strict=True):
            scan.feed(plain(block), None if busy else hit_lines, own)
    scan.skip_to(stretch.end_number)
    for kind, (reading, facts) in stretch.readings.items():
        if kind not in busy:
            scan.readings.setdefault(kind, Reading(kind())).go_on_with(reading, facts)
