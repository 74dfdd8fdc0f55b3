"""Caps how many nodes are held, since a fault in most of them is likelier one in what measures them."""

from dataclasses import dataclass

from rankscope_guardian.policy import Policy
from rankscope_report.words import counted, duration


@dataclass(frozen=True)
class Tally:
    """The nodes that are held, and those that were taken within the window."""

    fleet: int
    held: frozenset[str] = frozenset()
    taken: frozenset[str] = frozenset()


def refusal(node: str, tally: Tally, policy: Policy) -> str | None:
    """Why this node may not be held now. One that comes and goes within a window counts once."""
    tenth = max(1, tally.fleet // 10)
    most_held = tenth if policy.max_held is None else policy.max_held
    most_taken = tenth if policy.max_per_window is None else policy.max_per_window
    if (held := len(tally.held - {node})) >= most_held:
        return f"it holds {counted(held, 'node')} of {tally.fleet:,}, and --max-held is {most_held}"
    if (taken := len(tally.taken - {node})) >= most_taken:
        span = duration(policy.window_s)
        return f"it took {counted(taken, 'node')} in the last {span}, and --max-per-window is {most_taken}"
    return None
