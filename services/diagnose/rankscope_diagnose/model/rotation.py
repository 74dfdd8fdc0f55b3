"""Joins a rotated log into the one file that it was, since the order of lines decides so much."""

from collections import defaultdict
from dataclasses import replace

from rankscope_diagnose.model import paths
from rankscope_diagnose.model.facts import Facts, from_job
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.job import Steps
from rankscope_schemas.report import Evidence


class Rotation:
    def __init__(self, facts: Facts) -> None:
        files = {fact.at.file for fact in facts.speakers if from_job(fact)}
        older: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for file in files:
            # Without the plain name beside it, `out.log.1` is as likely the output of node 1.
            if (rotated := paths.rotated(file)) and rotated[0] in files:
                older[rotated[0]].append((rotated[1], file))

        self._moves: dict[str, tuple[str, int]] = {}  # each part's joined file, and the lines before it there
        for name, parts in sorted(older.items()):
            offset = 0
            for file in (*(file for _, file in sorted(parts)), name):
                self._moves[file] = name, offset
                offset += max(fact.end.line or 0 for fact in facts.by_file[file] if from_job(fact))
        self._originals: dict[tuple[str, int | None, str], Place] = {}
        self.facts = Facts(map(self._moved, facts)) if self._moves else facts

    def original(self, place: Place) -> Place:
        """Where a line really stands, for quoting it."""
        return self._originals.get((place.file, place.line, place.text), place)

    def quoted(self, place: Place) -> Evidence:
        place = self.original(place)
        return Evidence(file=place.file, line=place.line, text=place.text)

    def joined(self, evidence: Evidence) -> tuple[str, int | None]:
        """The file and line that the model has for a quoted line."""
        name, offset = self._moves.get(evidence.file, (evidence.file, 0))
        return name, evidence.line and evidence.line + offset

    def _moved(self, fact: AnyFact) -> AnyFact:
        if fact.at.file not in self._moves or not from_job(fact):
            return fact
        name, offset = self._moves[fact.at.file]

        def line(number: int | None) -> int | None:
            return number and number + offset

        def move(place: Place) -> Place:
            self._originals[name, line(place.line), place.text] = place
            return replace(place, file=name, line=line(place.line))

        if isinstance(fact, Steps):
            fact = replace(fact, latest_line=line(fact.latest_line), previous_line=line(fact.previous_line))
        return replace(fact, at=move(fact.at), last=fact.last and move(fact.last))
