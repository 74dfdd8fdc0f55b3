"""What counts as slow. A false straggler costs a healthy node, so every doubt goes to the suspect."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from rankscope_tools.probe.protocol import Timing

_FLOOR_S = 0.005  # a busy kernel keeps a process waiting for a time slice, 3 or 4 ms, whatever the link
_OUTLIER_SCORE = 3.5  # Iglewicz and Hoaglin's limit for the robust z-score
_MAD_PER_SIGMA = 0.6745
_RATIO = 1.5  # among very even nodes, one that is 0.5% slower has a high score too
# With two nodes every score is 0.67, and where half are slow so is the median. DLRover's check also takes twice.
_MULTIPLE_OF_FASTEST = 2
# No cluster's network is slower than gigabit Ethernet, nor a round trip in it longer.
_SLOWEST_WIRE_BYTES_S, _LONGEST_ROUND_TRIP_S = 125e6, 0.001

# Noise seldom picks the same node this many times more, and a real fault always does.
CONFIRMATIONS = 3
LEAST_CONFIRMING_ITERATIONS = 5  # so that one or two stray times decide nothing


@dataclass(frozen=True, slots=True)
class Baseline:
    fastest_s: float
    median_s: float
    spread_s: float

    @classmethod
    def of(cls, times_s: Sequence[float]) -> "Baseline":
        median_s = statistics.median(times_s)
        deviation_s = statistics.median(abs(time_s - median_s) for time_s in times_s)
        return cls(min(times_s), median_s, deviation_s / _MAD_PER_SIGMA)

    def suspects(self, time_s: float) -> bool:
        is_outlier = time_s - self.median_s > _OUTLIER_SCORE * self.spread_s and _exceeds(time_s, self.median_s, _RATIO)
        return is_outlier or _exceeds(time_s, self.fastest_s, _MULTIPLE_OF_FASTEST)


def is_confirmed(suspect: Timing, reference_s: float) -> bool:
    """Noise only adds time, so the suspect is judged by its lower quartile."""
    return _exceeds(sorted(suspect.times_s)[len(suspect.times_s) // 4], reference_s, _RATIO)


def wire_allowance_s(payload_bytes: int) -> float:
    """What a healthy network may add to a time that was taken within one machine: the payload, each way."""
    return 2 * payload_bytes / _SLOWEST_WIRE_BYTES_S + _LONGEST_ROUND_TRIP_S


def _exceeds(time_s: float, reference_s: float, ratio: float) -> bool:
    return time_s >= ratio * reference_s and time_s - reference_s >= _FLOOR_S
