"""An even sample of step times that remembers their steps, and the slowest ones, for the chart of a run."""

from heapq import heappush, heappushpop
from math import inf

from rankscope_ingest.readers.pace.even import EvenSample

_MOST_SLOWEST = 32
_LAST_STEP = 2**53  # which JSON still holds


class NumberedSample(EvenSample):
    __slots__ = ("_floor_s", "_slowest", "_step", "_steps")

    def __init__(self) -> None:
        super().__init__()
        self._step: int | None = None
        self._steps: list[int | None] = []
        self._slowest: list[tuple[float, int]] = []
        self._floor_s = 0.0  # of the slowest, once they are complete

    def add_step(self, step: int | None, seconds: float) -> None:
        self._step = step
        self.add(seconds)
        if self._floor_s < seconds < inf and step is not None and step < _LAST_STEP:
            if len(self._slowest) < _MOST_SLOWEST:
                heappush(self._slowest, (seconds, step))
            else:
                heappushpop(self._slowest, (seconds, step))
                self._floor_s = self._slowest[0][0]

    def _keep(self, value: float) -> None:
        self._steps.append(self._step)
        super()._keep(value)

    def _thin(self, kept: list[int]) -> None:
        self._steps = [self._steps[place] for place in kept]
        super()._thin(kept)

    @property
    def steps(self) -> tuple[int, ...]:
        """None at all, unless every time came with its step."""
        steps = tuple(step for step in self._steps if step is not None and step < _LAST_STEP)
        return steps if len(steps) == len(self._steps) else ()

    @property
    def slowest(self) -> tuple[tuple[int, float], ...]:
        """None while the sample holds every step."""
        is_needed = self.count > len(self._steps)
        return tuple(sorted((step, seconds) for seconds, step in self._slowest)) if is_needed else ()
