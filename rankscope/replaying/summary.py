"""What a replay did. It imports no server library, so that the command line stays quick."""

from dataclasses import dataclass, field


class CannotReplay(Exception):
    """The message says why, in words for the user."""


@dataclass(frozen=True)
class Problem:
    subject: str  # a run's id, or a node's or a baseline's key
    reason: str
    sequence: int | None = None


@dataclass
class Summary:
    events: int = 0
    observations: int = 0
    runs: int = 0
    pending_runs: int = 0
    deleted_runs: int = 0
    open_holds: int = 0
    problems: list[Problem] = field(default_factory=list)
