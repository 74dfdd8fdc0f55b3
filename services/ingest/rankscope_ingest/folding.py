"""Folds repeats into one fact with a count, as they are read."""

from collections.abc import Hashable, Iterable
from dataclasses import fields
from operator import attrgetter
from typing import Any, get_args

from rankscope_schemas.facts import AnyFact

# Repeats further apart than this are separate incidents: last month's Xid must not stand for today's.
_QUIET_S = 300
_IDENTITY = {
    kind: attrgetter(*(field.name for field in fields(kind) if field.name not in ("at", "last", "count")))
    for kind in get_args(AnyFact)
}


class Folder:
    """Collects one reader's facts of one file. It takes them over, and counts a repeat on the fact that came first."""

    def __init__(self) -> None:
        self._facts: list[AnyFact] = []
        self._latest: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self._facts)

    def add_all(self, facts: Iterable[AnyFact]) -> None:
        for fact in facts:
            key = _IDENTITY[type(fact)](fact)
            first = self._latest.setdefault(key, fact)
            if first is fact:
                self._facts.append(fact)
                continue
            before, now = (first.last or first.at).time, fact.at.time
            if before and now and abs(now.seconds - before.seconds) > _QUIET_S:
                self._latest[key] = fact
                self._facts.append(fact)
            else:
                first.count += fact.count
                first.last = fact.last or fact.at

    def facts(self) -> list[AnyFact]:
        return self._facts
