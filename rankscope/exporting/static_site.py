"""The addresses of an export. Each is relative and names a file, so it works under any prefix and from file://."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rankscope_report.pages.assets import asset
from rankscope_report.pages.site import Site
from rankscope_schemas.history import Group
from rankscope_schemas.report import Evidence

INDEX, WORKLOAD_PAGE = "index.html", "workload.html"
_SUFFIXES = {"markdown": "md", "html": "html", "json": "json"}


def run_file(run_id: str) -> str:
    return f"runs/{run_id}/index.html"


def report_file(run_id: str, form: Literal["markdown", "html", "json"]) -> str:
    return f"runs/{run_id}/report.{_SUFFIXES[form]}"


@dataclass(frozen=True)
class StaticSite(Site):
    """What was not computed ahead has no address."""

    group: Group
    scenario_ids: Sequence[str]
    evidence_files: Mapping[str, Mapping[tuple[str, int], str]]  # for each run that has a page, by file and line
    comparison_files: Mapping[tuple[str, ...], str]  # by the runs' ids, and with none, the overview
    root: str = ""

    def seen_from(self, file: str) -> "StaticSite":
        return replace(self, root="../" * file.count("/"))

    def tells_time(self) -> bool:
        return False

    def scenarios(self) -> Sequence[str]:
        return self.scenario_ids

    def asset(self, name: str) -> str:
        return f"{self.root}static/{name}?v={asset(name).version}"

    def runs(self, **filters: str) -> str | None:
        return None if filters else self.root + INDEX

    def run(self, run_id: str) -> str | None:
        return self.root + run_file(run_id) if run_id in self.evidence_files else None

    def evidence(self, run_id: str, evidence: Evidence) -> str | None:
        file = evidence.line and self.evidence_files.get(run_id, {}).get((evidence.file, evidence.line))
        return f"{self.root}{file}#L{evidence.line}" if file else None

    def report(self, run_id: str, form: Literal["markdown", "html", "json"]) -> str | None:
        return self.root + report_file(run_id, form) if run_id in self.evidence_files else None

    def workload(self, name: str, gpus: int | None = None, simulated: bool | None = None) -> str | None:
        fits = name == self.group.workload and gpus in (None, self.group.gpus)
        return self.root + WORKLOAD_PAGE if fits else None

    def compare(self, run_ids: Sequence[str] = ()) -> str | None:
        file = self.comparison_files.get(tuple(run_ids))
        return file and self.root + file
