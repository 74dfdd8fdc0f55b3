"""The three pure stages in a row, with no server."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict, TypeVar, Unpack

from rankscope_advisor.advice import advise
from rankscope_advisor.playbook_files import PlaybookError, load_playbooks
from rankscope_bundle.errors import InputError
from rankscope_bundle.sources import Source, find_sources
from rankscope_diagnose.diagnosis import assess
from rankscope_diagnose.merging import merge
from rankscope_ingest.members import Progress
from rankscope_ingest.observe import observe
from rankscope_ingest.workers import Workers
from rankscope_schemas.facts import Observations
from rankscope_schemas.report import Assessment, Report

# Given a first assessment, writes further evidence into a folder.
MoreEvidence = Callable[[Assessment, Path], Sequence[Source]]
Judged = TypeVar("Judged", bound=Assessment)


class Options(TypedDict, total=False):
    targets: Mapping[str, float] | None
    workers: int | None
    playbooks: str | Path | None  # a folder; by default RANKSCOPE_PLAYBOOKS
    more: MoreEvidence | None


def report_on(paths: Sequence[str | Path], progress: Progress | None = None, **options: Unpack[Options]) -> Report:
    """Raises `InputError`, for a bad playbook too."""
    with examined(assess, paths, progress, **options) as (report, _, _):
        return report


@contextmanager
def examined(
    judge: Callable[[Observations, Mapping[str, float] | None], Judged],
    paths: Sequence[str | Path],
    progress: Progress | None,
    *,
    targets: Mapping[str, float] | None = None,
    workers: int | None = None,
    playbooks: str | Path | None = None,
    more: MoreEvidence | None = None,
) -> Iterator[tuple[Report, Judged, list[Sequence[Source]]]]:
    """The report, all that `judge` made, and each lot of files that was read. Those of `more` go at the exit."""
    try:
        steps = load_playbooks(playbooks or os.environ.get("RANKSCOPE_PLAYBOOKS"))
    except PlaybookError as error:
        raise InputError(str(error)) from None
    lots: list[Sequence[Source]] = [find_sources(paths)]
    observations = observe(lots[0], progress, workers=Workers(workers))
    judged = judge(observations, targets)
    with ExitStack() as stack:
        if more and (added := more(judged, Path(stack.enter_context(TemporaryDirectory(prefix="rankscope-"))))):
            lots.append(added)
            judged = judge(merge([observations, observe(added, progress, workers=Workers(workers))]), targets)
        yield Report.of(judged, advise(judged, steps)), judged, lots
