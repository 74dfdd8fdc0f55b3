"""PyTorch's watchdog, and other libraries that say who waits in which collective."""

import re
from collections.abc import Iterator

from rankscope_ingest.line import Line
from rankscope_ingest.readers.patterns import PatternReader, number, on
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import Origin, Place
from rankscope_schemas.facts.hangs import Disagreement, WatchdogStuck
from rankscope_schemas.facts.job import CollectiveTimeout, GroupProgress, MissingRanks

# [PG ID 1 PG GUID 17(tensor_parallel) Rank 0]      [PG 1 Rank 6]      [PG 0 (default_pg) Rank 14]
_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(?P<name>\w+)(?: ?\((?P<description>[^)]*)\))? Rank (?P<rank>\d+)\]")
_BEFORE_CAUGHT = re.compile(r"(?:Rank (\d+)\] )?(?:Watchdog c|C)$")
# WorkNCCL(SeqNum=8, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600034 milliseconds
_WORK = re.compile(
    r"Work\w+\((?:SeqNum=(\d+), )?OpType=(\w+)(?=,)(?:, NumelIn=(\d+)(?=,))?(?:[^)]{0,200}\)=\d+\) ran for (\d{1,10})(?!\d))?"
)
# SequenceNumber=30, OpType=ALLREDUCE, TensorShape=[4], TensorDtypes=Double, TensorDeviceTypes=...
_FINGERPRINT = re.compile(
    r"(?:SequenceNumber=(\d+),? ?)?OpType=(\w+)(?:, TensorShape=(\[[^\]]*\]), TensorDtypes=([\w ]+))?"
)


class WatchdogReader(PatternReader):
    format = "pytorch-watchdog"

    # A terminal or a pager may wrap the line before it names the work.
    _wrapped: CollectiveTimeout | None = None

    def read(self, line: Line) -> list[AnyFact]:
        wrapped, self._wrapped = self._wrapped, None
        facts = super().read(line)
        if wrapped:
            facts.insert(0, _timeout(wrapped.at, wrapped.origin, wrapped.group_rank, _WORK.match(line.body.lstrip())))
        self.following = self._wrapped is not None
        return facts

    def finish(self) -> list[CollectiveTimeout]:
        return [self._wrapped] if self._wrapped else []

    # [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=8, ...
    # [Rank 1] Caught collective operation timeout: WorkNCCL(OpType=ALLREDUCE, ...      (blocking wait)
    @on(
        r"aught collective operation timeout",
        r"aught collective operation timeout:? ?",
    )
    def timeout(self, line: Line, found: re.Match[str]) -> Iterator[CollectiveTimeout]:
        body, (start, end) = line.body, found.span()
        if not (lead := _BEFORE_CAUGHT.search(body, start - 30 if start > 30 else 0, start)):
            return
        timeout = _timeout(line.place(body[lead.start() : end]), line.origin, number(lead[1]), _WORK.match(body, end))
        if timeout.operation or body[end:].strip():
            yield timeout
        else:
            self._wrapped = timeout

    # [PG 0 Rank 25] Heartbeat monitor timed out! Process will be terminated after dumping debug info.
    # [PG ID 0 PG GUID 0 Rank 7] ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress
    @on(r"watchdog got stuck for|Heartbeat monitor timed out")
    def stuck(self, line: Line, found: re.Match[str]) -> Iterator[WatchdogStuck]:
        yield WatchdogStuck(at=line.place(found[0]), origin=line.origin)

    # Rank 2 is running collective: CollectiveFingerPrint(SequenceNumber=30, ...), but Rank 0 is running collective: CollectiveFingerPrint(...)
    @on(
        r"but Rank \d+ is running",
        r"Rank (\d+) is running collective: (.{1,2000}?), but Rank (\d+) is running (.{1,500})",
    )
    def fingerprints(self, line: Line, found: re.Match[str]) -> Iterator[Disagreement]:
        mine, theirs = _FINGERPRINT.search(found[2]), _FINGERPRINT.search(found[4])
        if mine and theirs:
            # Where the operations differ, the other rank's shapes are left out.
            has, other_has = (_describe(one, with_shape=mine[2] == theirs[2]) for one in (mine, theirs))
            if has == other_has:
                has, other_has = f"{has} as collective {mine[1]}", f"{has} as collective {theirs[1]}"
            yield _disagreement(line, found, f"issued {has}", f"issued {other_has}")

    # DDP expects same model across all ranks, but Rank 1 has 12 params, while rank 0 has inconsistent 14 params.
    @on(r"has inconsistent \d+ params", r"Rank (\d+) has (\d+) params, while rank (\d+) has inconsistent (\d+) params")
    def parameters(self, line: Line, found: re.Match[str]) -> Iterator[Disagreement]:
        yield _disagreement(line, found, f"had {found[2]} parameters", f"had {found[4]} parameters")

    # [PG ID 1 PG GUID 1 Rank 0]  failure detected by watchdog at work sequence id: 2 PG status: last enqueued work: 2, last completed work: 1
    # [PG ID 0 PG GUID 0(default_pg) Rank 2] Received a dump signal ... Last enqueued NCCL work: 7, last completed NCCL work: 7.
    @on(
        r"ast enqueued (?:NCCL )?work: ",
        r"ast enqueued (?:NCCL )?work: (-?\d+), last completed (?:NCCL )?work: (-?\d+)",
    )
    def progress(self, line: Line, found: re.Match[str]) -> Iterator[GroupProgress]:
        if "update periodically" in line.body:
            return  # a healthy job logs this at INFO, with work in flight
        group = _GROUP.search(line.body)
        told = "dump signal" in line.body or "global timeout" in line.body or "timeout signal" in line.body
        yield GroupProgress(
            at=line.place(found[0]),
            origin=line.origin,
            group=group["name"] if group else None,
            is_world=bool(group and (group["name"] == "0" or group["description"] == "default_pg")),
            group_rank=int(group["rank"]) if group else None,
            # Some versions print -1, "none yet", as an unsigned number.
            enqueued=int(found[1]) if len(found[1]) < 19 else -1,
            completed=int(found[2]) if len(found[2]) < 19 else -1,
            told=told and "this local rank" not in line.body,
        )

    # RuntimeError: [Rank 0]: Ranks 2, 5 failed to pass monitoredBarrier in 60000 ms
    # allreduce.dense_1.bias [missing ranks: 1, 3]      (Horovod)
    #   [3] finished collective #40, but didn't join collective #41 (count from 1)      (TORCH_NCCL_DESYNC_DEBUG)
    # - To our best knowledge, ranks [3] are the lagging ranks that caused this timeout.
    @on(
        r"failed to pass monitoredBarrier|\[missing ranks: |didn.t join collective|are the lagging ranks",
        r"Ranks? ([\d, ]+) failed to pass monitoredBarrier|\[missing ranks: ([\d, ]+)\]"
        r"|\[([\d, ]+)\] (?:(?:finished collective #\d+, but )?didn.t join collective|are the lagging ranks)",
    )
    def missing(self, line: Line, found: re.Match[str]) -> Iterator[MissingRanks]:
        ranks = tuple(map(int, re.findall(r"\d+", found[1] or found[2] or found[3])))
        # A monitored barrier is reported by its group's first rank. If that is not rank 0, the numbers are not global.
        if ranks and not (found[1] and line.origin.rank):
            yield MissingRanks(at=line.place(found[0]), origin=line.origin, ranks=ranks)


def _timeout(at: Place, origin: Origin, group_rank: int | None, work: re.Match[str] | None) -> CollectiveTimeout:
    sequence, operation, elements, waited_ms = work.groups() if work else (None,) * 4
    return CollectiveTimeout(
        at=at,
        origin=origin,
        group_rank=group_rank,
        sequence=int(sequence) if sequence else None,
        operation=operation,
        elements=int(elements) if elements else None,
        waited_s=int(waited_ms) / 1000 if waited_ms else None,
    )


def _describe(fingerprint: re.Match[str], with_shape: bool) -> str:
    _, operation, shape, dtype = fingerprint.groups()
    return f"{operation} of {dtype} {shape:.80}" if with_shape and shape else operation


def _disagreement(line: Line, found: re.Match[str], has: str, other_has: str) -> Disagreement:
    at = line.place(found[0])
    return Disagreement(
        at=at, origin=line.origin, rank=int(found[1]), has=has, other=int(found[3]), other_has=other_has
    )
