"""What the run page's panel of deltas can offer."""

from dataclasses import dataclass
from urllib.parse import quote

from rankscope_report.deltas import PACE_METRICS
from rankscope_report.history_sheets import difference_row
from rankscope_report.pages.queries import with_query
from rankscope_report.pages.site import Site
from rankscope_schemas.history import Delta, Difference, Group, RunDeltas
from rankscope_schemas.report import Report


@dataclass(frozen=True)
class BaselinePanel:
    is_pinned: bool  # this very run
    notable: list[Delta]
    quiet: list[Delta]
    differences: list[tuple[Difference, list[str | None]]]
    pin_address: str | None


def baseline_panel(report: Report, deltas: RunDeltas, site: Site) -> BaselinePanel:
    notable = [delta for delta in deltas.deltas if delta.status != "same" or delta.metric in PACE_METRICS[:3]]
    is_pinned = bool(deltas.baseline and deltas.baseline.run_id == deltas.run_id)
    can_pin = is_pinned or any(getattr(report.metrics, metric) is not None for metric in PACE_METRICS)
    return BaselinePanel(
        is_pinned=is_pinned,
        notable=notable,
        quiet=[delta for delta in deltas.deltas if delta not in notable],
        differences=[(one, list(difference_row(one))) for one in deltas.differences],
        pin_address=_pin_address(deltas.group, site) if deltas.group and can_pin else None,
    )


def _pin_address(group: Group, site: Site) -> str | None:
    if group.workload in (".", ".."):  # a browser takes these out of a path, however they are escaped
        return None
    address = site.api(f"baselines/{quote(group.workload, safe='')}")
    return address and with_query(address, gpus=group.gpus or 0, simulated=group.simulated)
