"""What a run's page shows, with no server. Only HTML pays for this module, for the picture and for the excerpts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from rankscope.offline import Options, examined
from rankscope_bundle.excerpts import excerpts
from rankscope_bundle.sources import Source
from rankscope_diagnose.diagnosis import diagnose
from rankscope_ingest.members import Progress
from rankscope_report.pages.run import CONTEXT_LINES, RunView
from rankscope_schemas.excerpt import Excerpt
from rankscope_schemas.report import Evidence


def view_of(paths: Sequence[str | Path], progress: Progress | None = None, **options: Unpack[Options]) -> RunView:
    """As `report_on`."""
    with examined(diagnose, paths, progress, **options) as (report, diagnosis, lots):
        found: dict[tuple[str, int], Excerpt] = {}
        for sources in lots:
            found |= read_again(sources, report.verdict.evidence, CONTEXT_LINES)
        return RunView(report, diagnosis.picture, excerpts=found)


def read_again(sources: Sequence[Source], evidence: Iterable[Evidence], context: int) -> dict[tuple[str, int], Excerpt]:
    """Only where the quote is still found: a pipe cannot be read twice, and a log may have been rotated meanwhile."""
    again = [one if one.size_bytes is not None else replace(one, problem="it was a pipe") for one in sources]
    return {place: excerpt for place, excerpt in excerpts(again, evidence, context).items() if _has_quote(excerpt)}


def _has_quote(excerpt: Excerpt) -> bool:
    return any(part.kind == "quoted" for line in excerpt.lines if line.number == excerpt.line for part in line.parts)
