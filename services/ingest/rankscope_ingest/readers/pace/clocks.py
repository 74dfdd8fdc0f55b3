"""Step times from a clock and a step counter, for lines that print no time of their own."""

from dataclasses import dataclass
from typing import NamedTuple

from rankscope_ingest.readers.pace.numbered import NumberedSample

# Lines closer together than this left a buffer at once, or are too close for stamps in milliseconds.
_AT_ONCE_S = 0.01
# Over this long, a clock that shows whole seconds is right to 5%.
COARSE_SPAN_S = 20


class Position(NamedTuple):
    epoch: int | None
    step: int


@dataclass(slots=True)
class _Tick:
    step: int
    seconds: float


class StepClock:
    """A clock that shows fractions of a second gives a time for each line, and any other one for each longer span."""

    def __init__(self) -> None:
        self._fine, self._coarse = NumberedSample(), NumberedSample()
        self._shows_fractions = False
        self._at_once = 0
        self._epoch: int | None = None
        self._previous: _Tick | None = None
        self._span_start = _Tick(0, 0)
        self._span_has_ties = False

    def has(self, position: Position) -> bool:
        """Whether this step is timed already, so that another line of it would add nothing."""
        previous = self._previous
        return previous is not None and previous.step == position.step and position.epoch in (None, self._epoch)

    def add(self, position: Position, seconds: float) -> None:
        previous, tick = self._previous, _Tick(position.step, seconds)
        # The counter may have started again with the epoch, unseen.
        same_epoch = position.epoch is None or self._epoch is None or position.epoch == self._epoch
        self._epoch = self._epoch if position.epoch is None else position.epoch
        if previous and same_epoch and 0 <= previous.step - tick.step <= 1:
            return  # another rank's copy
        self._previous = tick
        self._shows_fractions |= seconds % 1 > 0
        if not previous or not same_epoch or tick.step < previous.step or seconds < previous.seconds:
            self._span_start, self._span_has_ties = tick, False
            return
        gap_s = seconds - previous.seconds
        if gap_s < _AT_ONCE_S:
            self._at_once += 1
            self._span_has_ties = True
        else:
            self._fine.add_step(tick.step, gap_s / (tick.step - previous.step))
        if (span_s := seconds - self._span_start.seconds) >= COARSE_SPAN_S:
            # Lines in one second and then a long silence: a buffer was flushed.
            if not (self._span_has_ties and gap_s > span_s / 4):
                self._coarse.add_step(tick.step, span_s / (tick.step - self._span_start.step))
            self._span_start, self._span_has_ties = tick, False

    @property
    def samples(self) -> tuple[NumberedSample, ...]:
        return self._fine, self._coarse

    @property
    def times_s(self) -> tuple[float, ...]:
        if not self._shows_fractions:
            return self._coarse.values
        # Each line that was held back also lengthens another's gap, so a few of them spoil the median.
        return self._fine.values if self._at_once * 4 <= self._fine.count else ()
