"""The pace of one series of steps. A job may tell it in several ways at once, and the most direct one counts."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from rankscope_ingest.line import Line
from rankscope_ingest.readers.pace.averages import STEP_METER, IntervalMeans, meter
from rankscope_ingest.readers.pace.clocks import Position, StepClock
from rankscope_ingest.readers.pace.even import EvenSample
from rankscope_ingest.readers.pace.figures import NUMBER, Basis, Batch, Figures, Quantity, is_evaluation, number
from rankscope_ingest.readers.pace.numbered import NumberedSample
from rankscope_ingest.readers.pace.positions import Counters
from rankscope_ingest.readers.pace.shapes import by_shape, where
from rankscope_ingest.stamps import find_stamp

# engine 001: avg prompt throughput: 1.5 tokens/s      (vLLM, whose engines each report their own share)
_ENGINE = re.compile(r"engine (\d{1,4}): avg prompt")
# {'eval_loss': 1.9, 'eval_runtime': 103.49}      {'train_runtime': '6311'}      (Hugging Face)
_RUNTIME = re.compile(rf"'(eval|train)_(?:\w+_)?runtime': '?({NUMBER})")
# A bare time that the stamps put this far out is not one step's.
_DISAGREES = 1.5
# Six times in rising order come about by chance once in 720. A running total doubles between its first two lines.
_RISING_LINES, _DOUBLED = 6, 1.8
_MAY_BE_TOTALS = (Basis.TOTAL, Basis.BARE)


class _Layout:
    def __init__(self, shape: str) -> None:
        self.figures = Figures(shape)
        self.counters = Counters(shape)
        self.engine = where(_ENGINE.search(shape), 1)
        self.has_runtime = "_runtime" in shape
        self.is_training = not is_evaluation(shape)
        self.has_meter = self.is_training and meter(STEP_METER, shape) is not None


_layout = by_shape(_Layout)


def has_figures(text: str) -> bool:
    return any(_layout(text).figures.read(text, Batch()))


@dataclass(slots=True)
class _Track:
    """One figure of one kind of line, once for each step."""

    printer: Hashable
    is_time: bool
    sample: NumberedSample = field(default_factory=NumberedSample)
    recent: tuple[Hashable, ...] = ()

    def add(self, value: float, position: Position | None, printer: Hashable, text: str) -> None:
        # Ranks may be a line apart. Lines with no counter are taken from one rank.
        mark = position or text
        if mark not in self.recent and (position or printer == self.printer):
            self.recent = (*self.recent[-1:], mark) if position else (mark,)
            if self.is_time:
                self.sample.add_step(position.step if position else None, value)
            else:
                self.sample.add(value)


class Tally:
    def __init__(self) -> None:
        self._tracks: dict[tuple[Quantity, Basis], _Track] = {}
        self._averages: dict[Quantity, float] = {}
        self._engines: dict[str, float] = {}  # each one's rate in the present round of reports
        self._served = EvenSample()
        self._stamps, self._totals, self._bare_totals = StepClock(), StepClock(), StepClock()
        self._evaluating_s = self._last_evaluation_s = 0.0
        self._intervals = IntervalMeans()
        self._metered_by: Hashable = None
        self._is_timed = False  # by the job itself, so that its stamps are not needed

    def add(self, line: Line, text: str, step: int | None, batch: Batch, in_bar: bool) -> None:
        """`text` is the line's body in lower case, or what follows the figures of a bar, which has its own clock."""
        layout = _layout(text)
        position, counts_steps = layout.counters.position(text, step)
        counts_steps &= not in_bar
        printer = (line.origin.rank, line.origin.local_rank, line.origin.task)
        share = self._training_share(text) if layout.has_runtime else 1
        for quantity, basis, value in layout.figures.read(text, batch):
            if basis is Basis.AVERAGE:
                self._averages[quantity] = value * share if quantity == "step_s" else value / share
                continue
            if layout.engine:
                self._add_engine(text[layout.engine], value)
                continue
            if basis in _MAY_BE_TOTALS and position and counts_steps:
                (self._totals if basis is Basis.TOTAL else self._bare_totals).add(position, value)
            if not (track := self._tracks.get((quantity, basis))):
                track = self._tracks[quantity, basis] = _Track(printer, quantity == "step_s")
                self._is_timed |= quantity == "step_s" and basis in (Basis.FRAMEWORK, Basis.NAMED)
            track.add(value, position, printer, text)
        if layout.has_meter and position and (shown := meter(STEP_METER, text)):
            self._metered_by = self._metered_by or printer
            if printer == self._metered_by:
                self._intervals.add(position, shown, shown.average_s)
        if self._is_timed or not (position and counts_steps and layout.is_training) or self._stamps.has(position):
            return
        # The program's own stamp is the time of the step, and a collector's only that of the flush.
        if stamp := find_stamp(line.body) or line.time:
            self._stamps.add(position, stamp.seconds)

    def _training_share(self, text: str) -> float:
        """Hugging Face's summary counts the evaluations as training time. Each node may print them."""
        if not (found := _RUNTIME.search(text)):
            return 1
        took_s = number(found[2])
        if found[1] == "eval":
            self._evaluating_s += took_s if took_s != self._last_evaluation_s else 0
            self._last_evaluation_s = took_s
            return 1
        evaluating_s, self._evaluating_s = self._evaluating_s, 0
        return 1 - evaluating_s / took_s if evaluating_s < took_s else 1

    def _add_engine(self, engine: str, tokens_per_s: float) -> None:
        if engine in self._engines:
            self._end_round()
        self._engines[engine] = tokens_per_s

    def _end_round(self) -> None:
        self._served.add(sum(self._engines.values()))
        self._engines.clear()

    @property
    def is_summed_up(self) -> bool:
        return "step_s" in self._averages

    def rate(self, quantity: Quantity) -> tuple[float, ...]:
        self._end_round()
        if quantity == "tokens_per_s" and self._served.count:
            return self._served.values
        rates = self._printed(quantity)
        if rates and (means_s := self._intervals.finish().values):
            # The printed rate is that of one step, like the time beside it. Together they give the batch.
            times_s = self._printed("step_s") or self._values("step_s", Basis.BARE)
            batches = [rate * time_s for rate, time_s in zip(rates, times_s, strict=False)]
            batch = median(batches) if batches else None
            return tuple(batch / mean_s for mean_s in means_s) if batch else ()
        return rates or self._average(quantity)

    def step_times_s(self, of_bar: tuple[float, ...]) -> tuple[float, ...]:
        if means_s := self._intervals.finish().values:
            return means_s
        clocked = self._totals.times_s or self._stamps.times_s
        return self._printed("step_s") or self._bare_times_s(clocked) or clocked or of_bar or self._average("step_s")

    def sample_of(self, times_s: tuple[float, ...]) -> NumberedSample | None:
        """The one that `step_times_s` chose, if it is of those that know their steps."""
        printed = (track.sample for track in self._tracks.values() if track.is_time)
        clocked = (sample for clock in (self._totals, self._stamps, self._bare_totals) for sample in clock.samples)
        return next((sample for sample in (*printed, *clocked) if sample.count and sample.values == times_s), None)

    def _bare_times_s(self, clocked: tuple[float, ...]) -> tuple[float, ...]:
        times_s = self._values("step_s", Basis.BARE)
        if len(times_s) > 1 and all(one < other for one, other in pairwise(times_s)):
            if times_s[-1] >= _DOUBLED * times_s[0]:
                times_s = self._bare_totals.times_s
            elif len(times_s) >= _RISING_LINES:
                return ()
        if times_s and clocked and not 1 / _DISAGREES < median(times_s) / median(clocked) < _DISAGREES:
            return ()
        return times_s

    def _printed(self, quantity: Quantity) -> tuple[float, ...]:
        return self._values(quantity, Basis.FRAMEWORK) or self._values(quantity, Basis.NAMED)

    def _values(self, quantity: Quantity, basis: Basis) -> tuple[float, ...]:
        track = self._tracks.get((quantity, basis))
        return track.sample.values if track else ()

    def _average(self, quantity: Quantity) -> tuple[float, ...]:
        sample = EvenSample()
        sample.add(self._averages.get(quantity, 0))
        return sample.values
