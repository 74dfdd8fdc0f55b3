"""An even sample of step times that remembers their steps, and the slowest ones, for the chart of a run."""

from heapq import heappush, heapreplace
from math import inf

from rankscope_ingest.readers.pace.even import EvenSample

_MOST_SLOWEST = 32
_LAST_STEP = 2**53  # which a float still holds


class NumberedSample(EvenSample):
    __slots__ = ("_slowest", "_steps")

    def __init__(self) -> None:
        super().__init__()
        self._steps = EvenSample()  # of one length with the times, so it keeps the same places
        self._slowest: list[tuple[float, int]] = []

    def add_step(self, step: int, seconds: float) -> None:
        self.add(seconds)
        if 0 < seconds < inf and 0 <= step < _LAST_STEP:
            self._steps.add(step + 1)
            if len(self._slowest) < _MOST_SLOWEST:
                heappush(self._slowest, (seconds, step))
            elif seconds > self._slowest[0][0]:
                heapreplace(self._slowest, (seconds, step))

    @property
    def steps(self) -> tuple[int, ...]:
        """None at all, unless every time came with its step."""
        return tuple(int(step) - 1 for step in self._steps.values) if self._steps.count == self.count else ()

    @property
    def slowest(self) -> tuple[tuple[int, float], ...]:
        """None while the sample holds every step."""
        is_needed = self._steps.count == self.count > len(self._values)
        return tuple(sorted((step, seconds) for seconds, step in self._slowest)) if is_needed else ()
