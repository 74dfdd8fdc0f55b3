"""What an operator lets the guardian do. The command line imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from enum import StrEnum


class Scheduler(StrEnum):
    KUBERNETES = "kubernetes"
    SLURM = "slurm"


@dataclass(frozen=True)
class Policy:
    """A cap of None is a tenth of the fleet, and at least one node."""

    enforce: bool = False
    release_after_s: float = 600
    recent_s: float = 3600
    max_held: int | None = None
    max_per_window: int | None = None
    window_s: float = 3600

    @property
    def tick_s(self) -> float:
        """How often to look at the clock and at Slurm: often enough that a release is little later than asked."""
        return min(5, max(0.25, self.release_after_s / 10))
