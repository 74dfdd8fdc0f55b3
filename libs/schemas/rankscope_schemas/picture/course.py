"""How a run went: what happened when, who waited on whom, and what became of each rank."""

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import Literal

from pydantic import Field

from rankscope_schemas.report import Evidence, Model

# The arguments of `range`, for each stretch of evenly spaced ranks.
Stretches = list[tuple[int, int, int]]


def stretches(ranks: Iterable[int]) -> Stretches:
    ordered, found, at = sorted(ranks), Stretches(), 0
    while at < len(ordered):
        end = at + 1
        step = ordered[end] - ordered[at] if end < len(ordered) else 1
        while end < len(ordered) and ordered[end] - ordered[end - 1] == step:
            end += 1
        if step > 1 and end - at < 3:  # any two ranks are evenly spaced
            end, step = at + 1, 1
        found.append((ordered[at], ordered[end - 1] + 1, step))
        at = end
    return found


def size_of(ranks: Stretches) -> int:
    return sum(len(range(*stretch)) for stretch in ranks)


class Happening(Model):
    """`time` is written as a `Moment`'s, and is null for a line with no stamp."""

    kind: Literal["progress", "contributing", "cause", "wait", "symptom"]
    what: str
    evidence: Evidence | None = None
    time: str | None = None
    gap_s: int | None = None  # since the last one above that has a time on the job's clock
    is_on_other_clock: bool = False  # its host logs in another zone than the job


class Party(Model):
    """Ranks that did the same."""

    ranks: Stretches = Field(default_factory=list)
    unnamed: int = 0  # processes whose rank is not known
    hosts: list[str] = Field(default_factory=list)  # if they are few
    is_culprit: bool = False
    did: str = ""
    evidence: Evidence | None = None
    awaited: "Party | None" = None


class Waits(Model):
    """Each of `tiers` waits for the next, and the last for `roots`. A mismatch has only `sides`."""

    tiers: list[list[Party]] = Field(default_factory=list)
    roots: list[Party] = Field(default_factory=list)
    others: list[Party] = Field(default_factory=list)  # they wait too, and the evidence does not tie them to the roots
    sides: list[Party] = Field(default_factory=list)
    dispute: str = ""


class RankState(StrEnum):
    """The most telling first."""

    CULPRIT = auto()
    FAILED = auto()
    SILENT = auto()
    AWAITED = auto()
    WAITING = auto()
    CUT_OFF = auto()
    STOPPED = auto()
    NO_ERROR = auto()
    NO_EVIDENCE = auto()


class RankMap(Model):
    states: dict[RankState, Stretches]
    # A name, its ranks, and which of `gpu_orders` gives their GPUs. A rank on none of them has no known host.
    hosts: list[tuple[str, Stretches, int]] = Field(default_factory=list)
    gpu_orders: list[list[int | None]] = Field(default_factory=list)
    blamed_hosts: list[str] = Field(default_factory=list)  # culprits with no rank


class CoursePicture(Model):
    timeline: list[Happening] = Field(default_factory=list)
    waits: Waits | None = None
    ranks: RankMap | None = None
