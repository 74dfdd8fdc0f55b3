"""Names the cause and the culprit of a failed, hung or slow distributed GPU job.

`__all__` is the whole public Python surface. Every other module, and every `rankscope_*` package, may change.
"""

from collections.abc import Mapping
from pathlib import Path

from rankscope_bundle.errors import InputError
from rankscope_schemas.report import Report

__all__ = ["InputError", "Report", "diagnose"]


def diagnose(
    *paths: str | Path, targets: Mapping[str, float] | None = None, playbooks: str | Path | None = None
) -> Report:
    """Diagnoses files, folders and archives, as `rankscope diagnose` does. `targets` are by a metric's name.

    `playbooks` is a folder of your own steps, by default RANKSCOPE_PLAYBOOKS.
    Raises `InputError` if no file can be read or a playbook is bad, and `ValueError` for a target that is none.
    """
    from rankscope.offline import report_on
    from rankscope_catalog.metrics import checked_targets

    return report_on(paths, targets=checked_targets(targets or {}), playbooks=playbooks)
