"""The timers of Megatron, DeepSpeed and common loggers: how long each phase of a step took, and each checkpoint."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from rankscope_ingest.line import Line
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers.pace import checkpoints
from rankscope_ingest.readers.pace.averages import DATA_METER, STEP_METER, IntervalMeans, meter
from rankscope_ingest.readers.pace.figures import DURATION, is_evaluation, seconds
from rankscope_ingest.readers.pace.positions import STEP, Counters, count
from rankscope_ingest.readers.pace.shapes import by_shape, where
from rankscope_ingest.readers.pace.timer_names import DEEPSPEED, INSIDE, MEGATRON
from rankscope_ingest.readers.pace.timings import MOST_OF_A_RANK, Family, Kind, Timings
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import NOBODY, Origin, Place

_MS = r"(\d{1,12}\.\d+)"
_NAME = "|".join(name for name in MEGATRON if "-" in name)
# time (ms) | forward-compute: 53.79 | backward-compute: 138.84 | optimizer: 49.42 | batch-generator: 2.35
# [Rank 0] time (ms) | fwd: 55.15 | bwd: 180.82 | bwd_inner: 13.28 | bwd_allreduce: 160.15 | step: 183.61
_ONE_LINE = r"time \(ms\) \| "
_CELL = re.compile(rf"\| ([\w -]{{1,60}}): {_MS}")
_IS_DEEPSPEED = re.compile(r"\| (?:[a-z]+_[a-z_]+|fwd): ")
#     forward-compute ........: (512.30, 540.11)      below "(min, max) time across ranks (ms):"
#     forward-compute ........: 540.11      below "max time across ranks (ms):"
_RANGE_TRIGGER = r"[a-z] \.{6,}: \(?\d"
_RANGE = re.compile(rf"(?<![\w-])({_NAME}) \.+: (?:\({_MS}, )?{_MS}(?:\)|\s*$)")
#   forward-compute:      below "times across ranks (ms):"
#      rank  0: 512.30
_HEADING_TRIGGER = rf" (?:{_NAME}):[\s\\]"
_HEADING = re.compile(r"^ *([a-z][\w/-]+):\s*$")
_RANK_ROW = re.compile(rf"^ *rank +(\d{{1,7}}): {_MS}\s*$")
# Other ranks' lines may fall between two rows, but not this many.
_PATIENCE = 200
# steps: 20 loss: 2.1360 iter time (s): 1.117 samples/sec: 57.3      (DeepSpeed's pipeline engine)
_PIPELINE_TRIGGER = r" iter time \(s\): "
_PIPELINE_STEP = re.compile(r"steps: (\d{1,12}) loss: ")
# data_time: 0.0312      (MMEngine, detectron2)      Data: 0.031 (0.052)      (timm)      Data (t): 0.031      (OpenCLIP)
# time: 0.5120  data: 0.0310  max mem: 9120      (DETR)      Data  0.031 ( 0.052)      (PyTorch's ImageNet example)
_DATA_TRIGGER = r"[Dd]ata(?:[_ ]?(?:[Tt]ime|wait|load(?:ing|er)?(?:[_ ]time)?)(?:_m?s| ?\(m?s\))?['\"]?| \(t\))?[:= ] *\d+\.\d|[Dd]ata[_a-z]*[:= ] ?\d+ ?ms"
_DATA = re.compile(
    r"(?<![a-z_])(?<!avg )(?<!total )(data(?:[_ ]?(?:time|wait|load(?:ing|er)?(?:[_ ]time)?))?)(?: \(t\))?" + DURATION
)
_IS_STEP = re.compile(r"loss|\b(?:step|iter(?:ation)?)\W{1,3}\d")
# [Rank 3]      rank=3      (but not local_rank=3, or node rank 3)
_OWN_RANK = re.compile(r"(?i)(?<![\w-])(?<!local )(?<!node )rank[ =:]?(\d{1,7})\b")
_LONGEST_LINE = 4096
_LOADER = Kind(Family.LOGGER, "loader", "data_time")


class TimerReader(Reader):
    """Megatron divides its timers by the log interval, and DeepSpeed prints its own at each step.

    DeepSpeed's pipeline engine does neither: its timers sum up all the steps since its last `steps:` line.
    """

    format = "training-timers"
    triggers = (_ONE_LINE, _RANGE_TRIGGER, _HEADING_TRIGGER, _PIPELINE_TRIGGER, _DATA_TRIGGER, checkpoints.TRIGGER)

    def __init__(self) -> None:
        self._timings = Timings()
        self._checkpoints = checkpoints.Checkpoints(self._timings)
        self._listed: Kind | None = None  # the timer whose ranks are being listed
        self._listed_rank = -1
        self._strays = 0
        self._waits: dict[Origin, IntervalMeans] = {}
        self._pipeline_step: int | None = None
        self._deepspeed_steps: int | None = 1

    def read(self, line: Line) -> tuple[()]:
        body = line.body[:_LONGEST_LINE]
        if self._listed and (row := _RANK_ROW.match(body)):
            self._rank_row(line, self._listed, int(row[1]), float(row[2]) / 1000)
        elif heading := _HEADING.match(body):
            self._listed, self._listed_rank, self._strays = MEGATRON.get(heading[1]), -1, 0
        else:
            self._strays += 1
            self._listed = self._listed if self._strays < _PATIENCE else None
            self._other(line, body)
        self.following = self._listed is not None
        return ()

    def _other(self, line: Line, body: str) -> None:
        if _ONE_LINE in line.hits:
            self._one_line(line, body)
        elif _RANGE_TRIGGER in line.hits and (found := _RANGE.search(body)):
            fastest_s = float(found[2]) / 1000 if found[2] else None
            self._add(MEGATRON[found[1]], NOBODY, line.place(), float(found[3]) / 1000, fastest_s)
        elif _PIPELINE_TRIGGER in line.hits and (found := _PIPELINE_STEP.search(body)):
            self._pipeline(int(found[1]))
        elif _DATA_TRIGGER in line.hits:
            self._data_time(line, body.lower())
        if checkpoints.TRIGGER in line.hits:
            self._checkpoints.read(line, body.lower())

    def _rank_row(self, line: Line, kind: Kind, rank: int, time_s: float) -> None:
        if rank <= self._listed_rank:
            self._listed = None  # another timer, whose heading was lost
            return
        self._listed_rank, self._strays = rank, 0
        self._add(kind, _rank(rank), line.place(), time_s, one_of_many=True)

    def _one_line(self, line: Line, body: str) -> None:
        names = DEEPSPEED if _IS_DEEPSPEED.search(body) else MEGATRON
        origin, place = _whose(line, body.partition("time (ms)")[0]), line.place("time (ms)")
        if "| batch_input: " in body and self._pipeline_step is None:
            self._deepspeed_steps = None
        for name, ms in _CELL.findall(body):
            if kind := names.get(name):
                self._add(kind, origin, place, float(ms) / 1000)

    def _pipeline(self, step: int) -> None:
        if self._pipeline_step is None:
            self._deepspeed_steps = 1 if step == 1 else None
        elif step > self._pipeline_step:
            self._deepspeed_steps = step - self._pipeline_step
        self._pipeline_step = step

    def _data_time(self, line: Line, text: str) -> None:
        if (wait := _wait(text)) and (found := _DATA.match(text, wait.start)):
            # detectron2 prints the longest of all ranks' times.
            origin = NOBODY if "total_loss: " in text and " iter: " in text else _whose(line, text[: found.start()])
            one_of_many = bool(origin.rank or origin.task)
            self._add(_LOADER, origin, line.place(), seconds(found) or _rounded_away_s(found), one_of_many=one_of_many)
            shown = meter(DATA_METER, text)
            if shown and (position := wait.counters.position(text, count(text, wait.step))[0]):
                if origin not in self._waits:
                    self._waits[origin] = IntervalMeans(MOST_OF_A_RANK) if one_of_many else IntervalMeans()
                self._waits[origin].add(position, shown, (meter(STEP_METER, text) or shown).average_s)

    def _add(
        self,
        kind: Kind,
        origin: Origin,
        place: Place,
        slowest_s: float,
        fastest_s: float | None = None,
        one_of_many: bool = False,
    ) -> None:
        self._timings.of(kind, origin, place, one_of_many).add(place, slowest_s, fastest_s)
        if kind in INSIDE and (outer := self._timings.find(INSIDE[kind], origin)):
            outer.leave_out(slowest_s, fastest_s)

    def finish(self) -> Iterator[AnyFact]:
        self._checkpoints.finish()
        for origin, waits in self._waits.items():
            if timing := self._timings.find(_LOADER, origin):
                timing.replace(waits.finish())
        return self._timings.facts(self._deepspeed_steps)


class _Wait(NamedTuple):
    start: int
    step: slice | None
    counters: Counters


@by_shape
def _wait(shape: str) -> _Wait | None:
    """Where a training step's line tells its wait for data."""
    found = _DATA.search(shape)
    # A bare `data` is a time only beside the step's own, and could else be a part of the loss.
    is_time = found and (found[1] != "data" or found["suffix"] or found["unit"] or "time" in shape or "(t)" in shape)
    if found and is_time and _IS_STEP.search(shape) and not is_evaluation(shape):
        return _Wait(found.start(), where(STEP.search(shape), 1), Counters(shape))
    return None


def _rounded_away_s(found: re.Match[str]) -> float:
    """A wait printed as 0.000 counts as half its last digit. Left out, it would leave only the stalls to be averaged."""
    digits = len(found["value"].partition(".")[2])
    unit = found["suffix"] or found["unit"]
    return 0.5 * 0.1**digits / (1000 if unit == "ms" else 1) if unit == "ms" or (digits and unit != "%") else 0


@lru_cache(maxsize=16384)
def _rank(rank: int) -> Origin:
    """One rank prints the rows of all, so the line's own prefixes do not apply."""
    return Origin(rank=rank)


def _whose(line: Line, lead: str) -> Origin:
    found = _OWN_RANK.search(lead) if line.origin.rank is None else None
    return replace(line.origin, rank=int(found[1])) if found else line.origin
