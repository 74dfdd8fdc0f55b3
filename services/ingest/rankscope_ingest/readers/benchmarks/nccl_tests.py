"""nccl-tests and rccl-tests: where each rank ran, and the bus bandwidth at each size."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from rankscope_ingest.line import Line
from rankscope_ingest.pci import pci_address
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers.benchmarks import operations
from rankscope_ingest.readers.benchmarks.nccl_row import ROW_TRIGGER, Columns, Row, may_be_piece, parse_header
from rankscope_ingest.readers.benchmarks.rows import Rows
from rankscope_schemas.facts.node import GpuId
from rankscope_schemas.facts.speed import Benchmark, Seat

# # Collective test starting: all_reduce_perf
# # nThread 1 nGpus 8 minBytes 8 maxBytes 8589934592 step: 2(factor) warmup iters: 5 iters: 20
# #       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong
# # Avg bus bandwidth    : 124.806
_COMMENTS = r"Collective test starting: |nThread \d+ nGpus | algbw +busbw |Avg bus bandwidth"
_PROGRAM = re.compile(r"Collective test starting: (\S+)")
# #  Rank  3 Group  0 Pid 2228 on     gpu4 device  3 [0000:4e:00] NVIDIA H100 80GB HBM3
# #   Rank  3 Pid 2228 on gpu4 device  3 [0x4e] A100-SXM4-40GB
_SEAT_TRIGGER = r" device +\d+ \[[0-9a-fA-F]"
_SEAT = re.compile(
    r"Rank +(?P<rank>\d{1,7}) (?:Group +(?P<group>\d{1,7}) )?Pid +\d+ on +(?P<host>\S+) device +(?P<device>\d{1,4}) "
    r"\[(?:0x(?P<bus>[0-9a-f]{2})|(?P<pci>[\w:.]+))\] *(?P<model>[^\[]{0,80})"
)
# `device` counts after CUDA_VISIBLE_DEVICES. It is nvidia-smi's index only where no GPU of a whole node can be hidden.
_WHOLE_NODE = 8
# With NCCL_DEBUG_SUBSYS=COLL, each call of each rank prints a line into the middle of a row.
_PATIENCE = 50_000


@dataclass(slots=True)
class _Run:
    program: str | None = None
    seats: dict[int, Seat] = field(default_factory=dict)
    group: str | None = None
    columns: Columns | None = None
    rows: Rows = field(default_factory=Rows)
    telling: operations.Traits | None = None  # of the row whose factor is least rounded
    open_row: Row | None = None

    def seat(self, found: re.Match[str]) -> None:
        # With NCCL_TESTS_SPLIT each group runs a collective of its own, and the first stands for all.
        self.group = self.group or found["group"]
        if found["group"] == self.group:
            gpu = GpuId(index=int(found["device"]), pci=pci_address(found["pci"] or ""))
            self.seats[int(found["rank"])] = Seat(found["host"], gpu, found["bus"], found["model"].strip() or None)

    def close_row(self) -> None:
        row, self.open_row = self.open_row, None
        if row and (best := row.best):
            self.rows.add(row.size_bytes, best.time_us / 1e6, best.busbw_gbytes_s, row.place)
            if not self.telling or best.algbw_gbytes_s > self.telling.algbw_gbytes_s:
                self.telling = row.traits(best)

    def facts(self) -> Iterator[Benchmark]:
        self.close_row()
        if not self.rows or not self.telling:
            return
        operation = operations.named(self.program or "")
        if not operation and "_perf" not in (self.program or ""):
            operation = operations.inferred(self.telling, len(self.seats))
        yield Benchmark(
            at=self.rows.fastest,
            tool="nccl-tests",
            operation=operation,
            seats=_with_sure_indexes([self.seats[rank] for rank in sorted(self.seats)]),
            rows=self.rows.measurements,
        )


class NcclTests(Reader):
    format = "nccl-tests"
    triggers = (_COMMENTS, _SEAT_TRIGGER, ROW_TRIGGER)

    def __init__(self) -> None:
        self._runs: dict[Hashable, _Run] = defaultdict(_Run)  # by who prints: pdsh runs several side by side
        self._row_line = 0

    def read(self, line: Line) -> Iterable[Benchmark]:
        if line.hits or may_be_piece(line.body) or line.number - self._row_line >= _PATIENCE:
            return self._read(line)
        return ()  # one of the messages that fall into a row

    def _read(self, line: Line) -> Iterator[Benchmark]:
        printer = (line.origin.label, line.origin.pod, line.origin.task)
        if _COMMENTS in line.hits:
            yield from self._comment(printer, line.body)
        elif _SEAT_TRIGGER in line.hits and (seat := _SEAT.search(line.body)):
            if self._runs[printer].rows:
                yield from self._runs.pop(printer).facts()
            self._runs[printer].seat(seat)
        elif ROW_TRIGGER in line.hits and (row := Row.start(line, self._runs[printer].columns)):
            self._runs[printer].close_row()
            self._runs[printer].open_row, self._row_line = row, line.number
        elif (run := self._runs.get(printer)) and run.open_row:
            run.open_row.go_on(line)
        self.following = line.number - self._row_line < _PATIENCE and any(
            run.open_row and not run.open_row.is_whole for run in self._runs.values()
        )

    def _comment(self, printer: Hashable, body: str) -> Iterator[Benchmark]:
        """Each of these lines stands above a table or below it."""
        run = self._runs[printer]
        run.close_row()
        program, columns = _PROGRAM.search(body), parse_header(body)
        if run.rows or program or (run.seats and not columns):
            yield from self._runs.pop(printer).facts()
            run = self._runs[printer]
        run.program = program[1] if program else run.program
        run.columns = columns or run.columns
        self.recognised |= bool(program or columns or "nGpus" in body)

    def finish(self) -> Iterator[Benchmark]:
        for run in self._runs.values():
            yield from run.facts()


def _with_sure_indexes(seats: list[Seat]) -> tuple[Seat, ...]:
    devices: dict[str, set[int | None]] = defaultdict(set)
    for seat in seats:
        devices[seat.host].add(seat.gpu.index)
    return tuple(
        seat if len(devices[seat.host]) >= _WHOLE_NODE else replace(seat, gpu=GpuId(pci=seat.gpu.pci)) for seat in seats
    )
