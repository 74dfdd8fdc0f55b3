"""What every role is given: the run, the advice so far, and the notes on its cause."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import Template
from typing import NamedTuple

from rankscope_report.outline import location
from rankscope_report.words import counted, listing, numbered
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Assessment, Confidence, Evidence, Retry, Step

_LONGEST_QUOTE = 140


class Said(NamedTuple):
    advice: str
    because: str


@dataclass(frozen=True, slots=True)
class Notes:
    """What the roles know of one cause. Texts may use `$hosts`, `$rank` and `$size`."""

    not_code: str = ""  # why the Developer has nothing to change
    developer: str = ""
    developer_amd: str = ""
    developer_if: Sequence[Sequence[str]] = ()  # a pattern of the verdict's words, and the sharper advice for it
    qa: str = ""
    qa_amd: str = ""
    experiment: str = ""  # what measures a slowdown's cost, where the playbook has nothing for that
    phrases: Sequence[str] = ()  # an alert matches one only if this run's evidence holds it
    metric: str = ""  # PromQL, over dcgm-exporter or node_exporter


@dataclass(frozen=True, slots=True)
class Case:
    run: Assessment
    steps: Sequence[Step]
    retry: Retry

    @property
    def cause(self) -> Cause:
        return self.run.verdict.cause

    @property
    def notes(self) -> Notes:
        return all_notes()[self.cause]

    @property
    def is_amd(self) -> bool:
        return self.run.job.gpu_vendor == "amd"

    @property
    def hosts(self) -> list[str]:
        return sorted({culprit.host for culprit in self.run.verdict.culprits if culprit.host})

    @property
    def source(self) -> str:
        """Where the verdict's first line stands."""
        evidence = self.run.verdict.evidence
        return location(evidence[0]) if evidence else counted(len(self.run.inputs), "file")

    def filled(self, text: str) -> str:
        ranks = [culprit.rank for culprit in self.run.verdict.culprits if culprit.rank is not None]
        size = self.run.job.world_size
        return Template(text).substitute(
            hosts=self.hosts[0]
            if len(self.hosts) == 1
            else f"any of {listing(self.hosts)}"
            if self.hosts
            else "a host",
            rank="each of " * (len(ranks) > 1) + numbered("rank", ranks) if ranks else "the rank at fault",
            size=f"the full {counted(size, 'rank')}" if size else "full size",
        )

    def hedged(self, advice: str) -> str:
        is_doubtful = self.run.verdict.confidence is Confidence.LOW
        return f"{advice} Confirm the verdict first: its confidence is low." if is_doubtful else advice


def nothing(reason: str, because: str) -> Said:
    return Said(f"Nothing to add: {reason}.", because)


def joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def quoted(evidence: Evidence, around: int = 0) -> str:
    """Its place, and as much of its text about the offset `around` as fits a sentence."""
    text = evidence.text
    start = max(0, min(around - _LONGEST_QUOTE // 4, len(text) - _LONGEST_QUOTE))
    piece = " ".join(text[start : start + _LONGEST_QUOTE].split())
    return f'{location(evidence)}: "{"..." * bool(start)}{piece}{"..." * (start + _LONGEST_QUOTE < len(text))}"'


@cache
def all_notes() -> dict[Cause, Notes]:
    folder = files("rankscope_advisor.council") / "notes"
    tables = (tomllib.loads(file.read_text("utf-8")) for file in folder.iterdir() if file.name.endswith(".toml"))
    return {Cause(cause): Notes(**notes) for table in tables for cause, notes in table.items()}
