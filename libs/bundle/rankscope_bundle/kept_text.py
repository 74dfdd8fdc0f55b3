"""A file's text, decoded once and kept so that any line of it is found at once."""

import os
import tempfile
import weakref
from bisect import bisect_left
from collections.abc import Iterator

from rankscope_bundle.compression import zstd
from rankscope_bundle.excerpts import Text, fill
from rankscope_bundle.walk import Member, Unreadable
from rankscope_bundle.window import Window
from rankscope_schemas.excerpt import Excerpt

_QUICK = -1  # a level of zstd


class KeptText:
    """Its blocks lie compressed in a file with no name, which goes when this object does. Threads may share it.

    Of a text that takes more than `most_bytes` there, only a stretch with the `wanted` lines is kept.
    """

    def __init__(self, member: Member | Unreadable, wanted: range, most_bytes: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._first_lines: list[int] = []  # of each block
        self._offsets = [0]
        self._dropped_up_to, self._dropped_from = 0, float("inf")
        text = Text(member)
        for number, block in text.blocks():
            if self.size_bytes > most_bytes and number < wanted.start:
                self._start_again(number)
            if self.size_bytes > (most_bytes if number >= wanted.stop else 2 * most_bytes):
                self._dropped_from = min(number, self._dropped_from)
            else:
                self._first_lines.append(number)
                self._offsets.append(self.size_bytes + self._file.write(zstd.compress(block, _QUICK)))
        self._file.flush()
        self.about = text.about

    @property
    def size_bytes(self) -> int:
        return self._offsets[-1]

    def holds(self, lines: range) -> bool:
        return self._dropped_up_to < lines.start and lines.stop <= self._dropped_from

    def excerpt(self, line: int | None, window: Window) -> Excerpt:
        fill([window], self._blocks_from(window.needs.start))
        return self.about.model_copy(update={"line": line, "lines": window.lines()})

    def _start_again(self, number: int) -> None:
        self._first_lines, self._offsets, self._dropped_up_to = [], [0], number
        self._file.seek(0)
        self._file.truncate()

    def _blocks_from(self, line: int) -> Iterator[tuple[int, bytes]]:
        for index in range(max(bisect_left(self._first_lines, line) - 1, 0), len(self._first_lines)):
            start, end = self._offsets[index : index + 2]
            yield self._first_lines[index], zstd.decompress(os.pread(self._file.fileno(), end - start, start))
