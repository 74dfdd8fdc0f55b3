"""The three pure stages in a row, with no server."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from rankscope_advisor.advice import advise
from rankscope_advisor.playbook_files import PlaybookError, load_playbooks
from rankscope_bundle.errors import InputError
from rankscope_bundle.sources import find_sources
from rankscope_diagnose.diagnosis import assess
from rankscope_ingest.members import Progress
from rankscope_ingest.observe import observe
from rankscope_ingest.workers import Workers
from rankscope_schemas.report import Report


def report_on(
    paths: Sequence[str | Path],
    progress: Progress | None = None,
    targets: Mapping[str, float] | None = None,
    workers: int | None = None,
    playbooks: str | Path | None = None,
) -> Report:
    """Raises `InputError`, for a bad playbook too. `playbooks` is a folder, by default RANKSCOPE_PLAYBOOKS."""
    try:
        steps = load_playbooks(playbooks or os.environ.get("RANKSCOPE_PLAYBOOKS"))
    except PlaybookError as error:
        raise InputError(str(error)) from None
    assessment = assess(observe(find_sources(paths), progress, workers=Workers(workers)), targets)
    return Report.of(assessment, advise(assessment, steps))
