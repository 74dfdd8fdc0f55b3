"""The three pure stages in a row, with no server."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rankscope_advisor.advice import advise
from rankscope_advisor.playbook_files import PlaybookError, load_playbooks
from rankscope_bundle.errors import InputError
from rankscope_bundle.sources import Source, find_sources
from rankscope_diagnose.diagnosis import assess
from rankscope_diagnose.merging import merge
from rankscope_ingest.members import Progress
from rankscope_ingest.observe import observe
from rankscope_ingest.workers import Workers
from rankscope_schemas.report import Assessment, Report

# Given a first assessment, writes further evidence into a folder.
MoreEvidence = Callable[[Assessment, Path], Sequence[Source]]


def report_on(
    paths: Sequence[str | Path],
    progress: Progress | None = None,
    targets: Mapping[str, float] | None = None,
    workers: int | None = None,
    playbooks: str | Path | None = None,
    more: MoreEvidence | None = None,
) -> Report:
    """Raises `InputError`, for a bad playbook too. `playbooks` is a folder, by default RANKSCOPE_PLAYBOOKS."""
    try:
        steps = load_playbooks(playbooks or os.environ.get("RANKSCOPE_PLAYBOOKS"))
    except PlaybookError as error:
        raise InputError(str(error)) from None
    observations = observe(find_sources(paths), progress, workers=Workers(workers))
    assessment = assess(observations, targets)
    if more:
        with tempfile.TemporaryDirectory(prefix="rankscope-") as folder:
            if sources := more(assessment, Path(folder)):
                assessment = assess(
                    merge([observations, observe(sources, progress, workers=Workers(workers))]), targets
                )
    return Report.of(assessment, advise(assessment, steps))
