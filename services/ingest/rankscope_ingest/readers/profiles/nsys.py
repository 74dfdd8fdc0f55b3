"""The kernel summaries of `nsys stats`: cuda_gpu_kern_sum (once gpukernsum) and cuda_gpu_sum, in any text layout."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from rankscope_bundle.errors import InputError
from rankscope_ingest.line import Line
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers.profiles.operations import is_collective_kernel
from rankscope_schemas.facts.speed import KernelTotals

#  Time (%)  Total Time (ns)  Instances  Avg (ns)  Med (ns)  Min (ns)  Max (ns)  StdDev (ns)  Name
# Time(%),Total Time (ns),Instances,Average,Minimum,Maximum,Name
# | Time (%) | Total Time (ms) | Instances | Avg (ms) | Category | Operation |
# The reports on API calls count `Num Calls`, and those on NVTX end in `Range`.
_HEADER = re.compile(
    r"Time ?\(%\)(?P<gap>\W+)Total Time(?: ?\((?P<unit>[nuµμm]?s)(?:ec)?\))?\W+Instances\b(?!.*\b(?:Range|Style)\b).*\b(?:Name|Operation)\b"
)
_UNIT_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0}
# +---------+-----------------+      --------  ---------------      ...
_RULE = re.compile(r'[-+|=:.…,;"\s]*')
# Total (MB)  Count  Avg (MB)      ** CUDA GPU MemOps Summary (by Time) (cuda_gpu_mem_time_sum):
_NEXT_REPORT = re.compile(r"\b(?:Total|Summary|Statistics|Executing|Processing)\b")
# In a job's log, other processes write between the rows.
_MOST_STRAY_LINES = 5
_COLUMN_GAP = re.compile(r"\s*\|\s*|\s{2,}")
_PERCENT = re.compile(r"(\d{1,3}(?:[.,]\d+)?) ?%?")
# nsys groups digits as the locale does: 5,448,188,578      5.448.188.578      5 448 188 578
_WHOLE = re.compile(r"(\d{1,3}(?:[.,'\s]\d{2,3})*[.,'\s]\d{3}|\d{1,20})(?:[.,]0)?")
# 5.44819E+09      as a spreadsheet saves it
_EXPONENT = re.compile(r"\d(?:[.,]\d+)?[eE][+-]?\d\d?")
_NOT_A_KERNEL = re.compile(r"\b(?:MEMORY_OPER|CUDA_API)\b")
# Percentages have one decimal, and a long tail of kernels is rounded down to 0.0.
_ALL_ROWS_PERCENT = 98


@dataclass(slots=True)
class _Table:
    header: Line
    delimiter: str | None
    unit_s: float
    decimal_comma: bool = False
    listed_percent: float = 0
    other_percent: float = 0  # copies and API calls
    kernel_s: float = 0
    collective_percent: float = 0
    collective_s: float = 0
    collective_calls: int = 0
    largest: tuple[float, Line] | None = None

    def add(self, line: Line) -> bool:
        """False for a line that is no row."""
        cells = self._cells(line.body)
        if len(cells) < 4 or not (share := _PERCENT.fullmatch(cells[0])):
            return False
        self.decimal_comma |= "," in share[1]
        try:
            percent, seconds, calls = float(share[1].replace(",", ".")), self._seconds(cells[1]), _whole(cells[2])
        except ValueError:
            return False
        self.listed_percent += percent
        if _NOT_A_KERNEL.search(line.body):
            self.other_percent += percent
            return True
        self.kernel_s += seconds
        if is_collective_kernel(line.body):
            self.collective_percent += percent
            self.collective_s += seconds
            self.collective_calls += calls
            if not self.largest or seconds > self.largest[0]:
                self.largest = seconds, line
        return True

    def facts(self) -> Iterator[KernelTotals]:
        whole = self.listed_percent >= _ALL_ROWS_PERCENT
        # The rows that were cut off may hold collectives, so finding none in the rest says nothing.
        if not self.kernel_s or not (whole or self.largest):
            return
        share = self.collective_s / self.kernel_s if whole else self.collective_percent / (100 - self.other_percent)
        line = self.largest[1] if self.largest else self.header
        yield KernelTotals(
            at=line.place(),
            origin=line.origin,
            collective_share=share,
            collective_calls=self.collective_calls,
            collective_s=self.collective_s,
        )

    def _cells(self, row: str) -> list[str]:
        if self.delimiter:
            return [cell.strip() for cell in next(csv.reader([row[:1000]], delimiter=self.delimiter), [])]
        row = row.strip("| \t")
        cells = _COLUMN_GAP.split(row, 3)
        return cells if len(cells) == 4 and " " not in cells[0] else row.split(None, 3)

    def _seconds(self, cell: str) -> float:
        if _EXPONENT.fullmatch(cell):
            return float(cell.replace(",", ".")) * self.unit_s
        if self.unit_s == _UNIT_S["ns"]:
            return _whole(cell) * self.unit_s
        digits = cell.replace(".", "").replace(",", ".") if self.decimal_comma else cell.replace(",", "")
        if not re.fullmatch(r"\d{1,20}(?:\.\d+)?", digits := "".join(digits.split())):
            raise ValueError(cell)
        return float(digits) * self.unit_s


def _whole(cell: str) -> int:
    if not (found := _WHOLE.fullmatch(cell)):
        raise ValueError(cell)
    return int(re.sub(r"\D", "", found[1]))


class NsysStats(Reader):
    format = "nsys"
    triggers = (r"Total Time[^\n]{1,24}Instances",)

    def __init__(self) -> None:
        self._table: _Table | None = None
        self._stray_lines = 0

    def read(self, line: Line) -> Iterator[KernelTotals]:
        if header := _HEADER.search(line.body):
            yield from self.finish()
            delimiter = next((mark for mark in ",;\t" if mark in header["gap"]), None)
            self._table = _Table(line, delimiter, _UNIT_S[header["unit"] or "ns"])
            self.following = self.recognised = True
            self._stray_lines = 0
        elif self._table and not _RULE.fullmatch(line.body):
            self._stray_lines = 0 if self._table.add(line) else self._stray_lines + 1
            if self._stray_lines and is_collective_kernel(line.body):
                self._table, self.following = None, False
                raise InputError("a collective's row is damaged, and the share would be too low without it")
            if self._stray_lines and (self._stray_lines > _MOST_STRAY_LINES or _NEXT_REPORT.search(line.body)):
                yield from self.finish()

    def finish(self) -> Iterator[KernelTotals]:
        table, self._table, self.following = self._table, None, False
        if table:
            yield from table.facts()
