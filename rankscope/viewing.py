"""What a run's page shows, with no server. Only HTML pays for this module and for the picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rankscope.offline import MoreEvidence, examined
from rankscope_diagnose.diagnosis import diagnose
from rankscope_ingest.members import Progress
from rankscope_report.pages.run import RunView


def view_of(
    paths: Sequence[str | Path],
    progress: Progress | None = None,
    targets: Mapping[str, float] | None = None,
    workers: int | None = None,
    playbooks: str | Path | None = None,
    more: MoreEvidence | None = None,
) -> RunView:
    """As `report_on`."""
    with examined(diagnose, paths, progress, targets, workers, playbooks, more) as (report, diagnosis, _lots):
        return RunView(report, diagnosis.picture)
