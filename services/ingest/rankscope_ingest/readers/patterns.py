"""A reader for formats in which each line stands alone: a list of triggers, each with a pattern and a handler."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from rankscope_ingest.line import Line
from rankscope_ingest.reader import Reader
from rankscope_schemas.facts import AnyFact

Handler = Callable[[Any, Line, re.Match[str]], Iterable[AnyFact]]
_Search = Callable[[str], re.Match[str] | None]
_MOST_COMBINATIONS = 4096


@dataclass
class _LineKind:
    trigger: str
    pattern: str
    sampled: bool
    handler: Handler


class _KindsByHits(dict[frozenset[str], list[tuple[_Search, Handler]]]):
    """What to do with a line that hit these triggers. A pattern is compiled when it is first needed."""

    def __init__(self, kinds: list[_LineKind]) -> None:
        self._kinds = kinds

    def __missing__(self, hits: frozenset[str]) -> list[tuple[_Search, Handler]]:
        if len(self) > _MOST_COMBINATIONS:
            self.clear()
        self[hits] = [(re.compile(kind.pattern).search, kind.handler) for kind in self._kinds if kind.trigger in hits]
        return self[hits]


def on(trigger: str, pattern: str | None = None, *, sampled: bool = False) -> Callable[[Handler], _LineKind]:
    """Calls the method for a line that hits `trigger` and whose body holds `pattern` (by default, the trigger)."""
    return lambda handler: _LineKind(trigger, pattern or trigger, sampled, handler)


class PatternReader(Reader):
    _kinds_hit: ClassVar["_KindsByHits"]

    def __init_subclass__(cls) -> None:
        kinds = [kind for kind in vars(cls).values() if isinstance(kind, _LineKind)]
        cls.triggers = tuple(kind.trigger for kind in kinds if not kind.sampled)
        cls.sampled_triggers = tuple(kind.trigger for kind in kinds if kind.sampled)
        cls._kinds_hit = _KindsByHits(kinds)

    def read(self, line: Line) -> list[AnyFact]:
        facts: list[AnyFact] = []
        for search, handler in self._kinds_hit[line.hits]:
            if found := search(line.body):
                facts += handler(self, line, found)
        return facts

    def is_at_rest(self, line_number: int) -> bool:
        """Whatever a subclass remembers is in an attribute."""
        return not any(value for name, value in vars(self).items() if name != "recognised")


def number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)
