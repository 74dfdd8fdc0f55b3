"""Counts the lines that say what an earlier one said, so that a storm of them need not be read one by one."""

import re
from dataclasses import dataclass, replace

from rankscope_ingest.line import Line
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import Place

# The groups are all of a line but the finest digits of its stamps, and the number of a record of /dev/kmsg.
# Mar 28 16:06:41 node07 kernel: [  412.118305] NVRM: ...      4,1207,412118305,-;NVRM: ...
# kern  :warn  : 2026-03-28T16:06:41,118305+00:00 NVRM: ...
LIKENESS = re.compile(
    r"(?:((?:[^:]{0,80}+:(?:[a-z]{3,6} *+:)? ){0,3}+[^:]{0,40}+(?<=[ T]\d\d):\d\d:)[0-5]\d(?:[.,]\d{1,9}+)?)?"
    r"(?:([^\[]{0,120}+\[ *+\d{0,7})\d\d\.\d{6}(?=\])|^(\d{1,3},)\d{1,12}+(,\d{0,10})\d{8}(?=,[-c+]))?(.*)",
    re.ASCII,
)
# Lines that are alike are closer in time than this. Three such steps are no gap that would keep repeats apart.
ALIKE_WITHIN_S = 100
_NOWHERE = Place("", None, "")


@dataclass(slots=True, eq=False)
class Statement:
    """A fact, as the first of some lines that are alike states it."""

    fact: AnyFact
    run: "_Run | None" = None


# A statement, and the number and text of a line that repeats it. No text stands for the statement's own line.
Sighting = tuple[Statement, int, str | None]


@dataclass(slots=True)
class _Run:
    first: Sighting
    last: Sighting
    count: int = 0
    is_open: bool = True

    def fact(self) -> AnyFact:
        last = _place(self.last) if self.count > 1 else None
        return replace(self.first[0].fact, at=_place(self.first), count=self.count, last=last)


class Repeats:
    """Joins only what is sure to be folded anyway."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._latest: dict[AnyFact, _Run] = {}

    def add(self, sighting: Sighting) -> None:
        statement, run = sighting[0], sighting[0].run
        if not (run and run.is_open and (run.last[0] is statement or _are_near(run.last[0], statement))):
            run = statement.run = self._run_for(sighting)
        run.last = sighting
        run.count += 1

    def take(self) -> list[AnyFact]:
        runs, self._runs, self._latest = self._runs, [], {}
        for run in runs:
            run.is_open = False
            run.first[0].run = run.last[0].run = None  # a cycle would outlive them while the collector is off
        return [run.fact() for run in runs]

    def _run_for(self, sighting: Sighting) -> _Run:
        identity = replace(sighting[0].fact, at=_NOWHERE)
        if run := self._latest.get(identity):
            if _are_near(run.last[0], sighting[0]):
                return run
            run.is_open = False
        run = self._latest[identity] = _Run(sighting, sighting)
        self._runs.append(run)
        return run


def _are_near(one: Statement, other: Statement) -> bool:
    time, others = one.fact.at.time, other.fact.at.time
    return abs(time.seconds - others.seconds) <= ALIKE_WITHIN_S if time and others else time is others


def _place(sighting: Sighting) -> Place:
    statement, number, text = sighting
    return statement.fact.at if text is None else Line(statement.fact.at.file, number, text).place()
