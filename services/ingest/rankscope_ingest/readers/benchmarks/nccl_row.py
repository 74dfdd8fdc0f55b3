"""One row of nccl-tests. It is printed in three pieces, and NCCL's own messages may fall between them."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from rankscope_ingest.line import Line
from rankscope_ingest.readers.benchmarks.operations import Traits
from rankscope_schemas.facts.base import Place

_TYPE = r"(?:float|half|double|bfloat16|u?int\d\d?|f8e\dm\d|fp8_\w{4}|char)"
#   1073741824     268435456     float     sum      -1  4511.11  238.02  357.03       0  4534.04  236.82  355.23       0
#   1073741824      33554432   float   4413.4  243.29  212.88    N/A   4258.8  252.12  220.61    N/A
ROW_TRIGGER = rf"\d[ \t]+{_TYPE}(?:[ \t]+(?:-?\d|sum|none|prod|m[aiu]|avg)|[\w.-]+:\d+:\d+ )"
_START = re.compile(rf"\s*(\d{{1,18}})\s+\d+\s+{_TYPE}(?:\s+(sum|prod|max|min|avg|mulsum|none))?")
_ROOT = re.compile(r"\s+(-1|\d{1,7})")
# With no header, a root shows as one more cell before the first two decimals.
_ROOT_THEN_FIGURES = re.compile(r"\s+(?:-1|\d+\s+[\d.]+\s+\d+\.\d+\s+\d+\.\d+\s)")
_FIGURE = re.compile(r"\d{1,12}(?:\.\d+)?(?:e[+-]\d\d)?")
# mpirun repeats its tag where it passed a line on in pieces.
_TAG = re.compile(r"\[\d+,\d+\]<stdout>:")
# A piece starts with a figure, or with a time stamp and then one.
_PIECE = re.compile(r"\s*+(?:\S++\s++)?(?:\d|N/A)")
_TIMES = ("time", "cputime")
_CHECK = 3  # the cell after the time and the two bandwidths


class Columns(NamedTuple):
    has_redop: bool
    has_root: bool
    width: int  # the cells of one half: out of place, or in place


class Half(NamedTuple):
    time_us: float
    algbw_gbytes_s: float
    busbw_gbytes_s: float


def parse_header(text: str) -> Columns | None:
    names = text.split()
    times = [place for place, name in enumerate(names) if name in _TIMES]
    if not times or "busbw" not in names or "size" not in names:
        return None
    return Columns("redop" in names, "root" in names, max(times[-1] - times[0], _CHECK + 1))


def may_be_piece(text: str) -> bool:
    return bool(_PIECE.match(text)) or "<stdout>" in text


@dataclass(slots=True)
class Row:
    place: Place
    size_bytes: int
    reduces: bool | None
    rooted: bool | None
    width: int
    cells: list[str] = field(default_factory=list)

    @classmethod
    def start(cls, line: Line, columns: Columns | None) -> Self | None:
        text = _TAG.sub(" ", line.body)
        if not (found := _START.match(text)):
            return None
        has_root = columns.has_root if columns else _ROOT_THEN_FIGURES.match(text, found.end())
        root = _ROOT.match(text, found.end()) if has_root else None
        reduces = found[2] not in (None, "none") if found[2] or (columns and columns.has_redop) else None
        row = cls(
            line.place(), int(found[1]), reduces, root and root[1] != "-1", columns.width if columns else _CHECK + 1
        )
        rest = text[(root or found).end() :]
        if rest[:1].isspace():  # else a message is glued to it
            row._take(rest)
        return row

    def go_on(self, line: Line) -> None:
        """The line that holds the first figures is the one to quote."""
        had_cells = bool(self.cells)
        if not self.is_whole and len(self.cells) % self.width in (0, _CHECK + 1):
            self._take(_TAG.sub(" ", line.body))
        if self.cells and not had_cells:
            self.place = line.place()

    def _take(self, text: str) -> None:
        cells: list[str] = []
        for word in text.split(maxsplit=2 * self.width)[: 2 * self.width]:
            column = (len(self.cells) + len(cells)) % self.width
            is_cell = word == "N/A" or _FIGURE.fullmatch(word)
            # A message may be glued to the last cell of a piece, which holds no figure that is kept.
            if is_cell or column in (_CHECK, self.width - 1):
                cells.append(word)
            if not is_cell:
                break
        if len(cells) > _CHECK:  # fewer are cut off, or no piece of a row
            self.cells += cells

    @property
    def is_whole(self) -> bool:
        return len(self.cells) > self.width + _CHECK

    @property
    def best(self) -> Half | None:
        pieces = (self.cells[start : start + _CHECK + 1] for start in (0, self.width))
        halves = [
            Half(*map(float, piece[:_CHECK])) for piece in pieces if len(piece) > _CHECK and "N/A" not in piece[:_CHECK]
        ]
        return min((half for half in halves if half.time_us), default=None)

    def traits(self, half: Half) -> Traits:
        checks = [not cell.startswith("N/A") for cell in self.cells[_CHECK :: self.width]]
        checks_in_place = checks[1] if len(checks) > 1 and checks[0] else None
        return Traits(half.algbw_gbytes_s, half.busbw_gbytes_s, self.reduces, self.rooted, checks_in_place)
