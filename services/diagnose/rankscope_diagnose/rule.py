"""What a rule is, and what it gives to the ranking."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from rankscope_diagnose.model.job import Job
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Place
from rankscope_schemas.report import Confidence, Culprit


class Weight(IntEnum):
    """How well a thing explains the others. The lowest wins, and time decides between equals."""

    FAULT = auto()  # the host's own record of a hard fault, at the time of the failure
    ERROR = auto()  # a process failed by itself, or the scheduler ended the job
    DEATH = auto()  # something died or never came, and did not say why
    INDIRECT = auto()  # an error that a dead peer, or an earlier error, also brings about
    WAIT = auto()  # inferred from who waits for whom
    HINT = auto()  # better than nothing
    SLOWDOWN = auto()  # explains a slow job, and never a failed one


@dataclass(frozen=True, slots=True, kw_only=True)
class Suspect:
    """A possible cause. Its first piece of evidence dates it."""

    summary: str
    weight: Weight
    confidence: Confidence
    evidence: Sequence[Place]
    culprits: Sequence[Culprit] = ()
    count: int = 1
    xid: int | None = None  # the one that says what to do with the GPU
    step_share: float | None = None  # what a slowdown costs, where that was measured
    caveat: str = ""  # ends the summary, but only where nothing better explains the job
    dismissed: str | None = None  # why it cannot be the cause
    vague: bool = False  # an error that names its kind says more
    printed: bool = False  # only printed, so the process may have gone on
    caught: bool = False  # an exception that the program logged, so it may have gone on
    ends_job: bool = False  # the scheduler's last word, which follows any failure that the job did not exit on
    last_seen: Place | None = None
    reported_late: bool = False  # told after the fact, so its time does not date the event


Check = Callable[[Job], Iterable[Suspect]]


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    cause: Cause
    manual: str
    check: Check


@dataclass(frozen=True, slots=True)
class Charge:
    rule: Rule
    suspect: Suspect


def rule(cause: Cause) -> Callable[[Check], Rule]:
    """The function's docstring is the rule's manual."""
    return lambda check: Rule(check.__name__, cause, inspect.getdoc(check) or "", check)


def with_caveat(caveat: str, suspects: Iterable[Suspect]) -> Iterator[Suspect]:
    return (replace(suspect, caveat=caveat) for suspect in suspects)
