"""Writes series as an exporter would, with each host under the name that the job's logs give it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from rankscope_ingest.live.prometheus.client import Series
from rankscope_ingest.readers.ports import exporter_series

# The others would split one GPU's series, as a change of pod does, or tell the readers of other hosts.
_KEPT = frozenset(
    ("gpu", "uuid", "gpu_uuid", "pci_bus_id", "modelname", "gpu_i_id", "nvlink", "device", "port", "mode")
)
_UNSAFE = re.compile(r'[^ -~]|["\\{}]')


class Exposition:
    def __init__(self) -> None:
        self._hosts: dict[str, dict[str, dict[int, float]]] = defaultdict(dict)  # points by name and labels
        self._uuids: dict[tuple[str, str], set[str]] = defaultdict(set)

    def add(self, host: str, series: Series) -> None:
        """A series that was added before is replaced where both have points, so two scrape jobs count once."""
        name = series.labels.get("__name__", "")
        kept = {key: _UNSAFE.sub("?", value) for key, value in sorted(series.labels.items()) if key.lower() in _KEPT}
        is_of_gpu = name.startswith("DCGM_")
        labels = ",".join(
            f'{key}="{value}"' for key, value in {"Hostname" if is_of_gpu else "node": host, **kept}.items()
        )
        if (
            not series.points
            or not re.fullmatch(r"\w+", name)
            or not (is_of_gpu or exporter_series.series(name, labels))
        ):
            return
        if "UUID" in kept and "gpu" in kept:
            self._uuids[host, kept["gpu"]].add(kept["UUID"])
        self._hosts[host].setdefault(f"{name}{{{labels}}}", {}).update(series.points)

    def drop_ambiguous_hosts(self) -> list[str]:
        """Two clusters in one Prometheus can each have a node07."""
        ambiguous = sorted({host for (host, _), uuids in self._uuids.items() if len(uuids) > 1})
        for host in ambiguous:
            del self._hosts[host]
        return ambiguous

    def hosts_with(self, prefix: str) -> set[str]:
        return {host for host, series in self._hosts.items() if any(name.startswith(prefix) for name in series)}

    def lines(self, prefix: str, shift_s: int) -> Iterator[str]:
        for _, series in sorted(self._hosts.items()):
            for name, points in sorted(series.items()):
                if name.startswith(prefix):
                    yield from (f"{name} {points[at]:.15g} {(at + shift_s) * 1000}\n" for at in sorted(points))


def around_changes(points: Mapping[int, float]) -> dict[int, float]:
    """The first and the last of each stretch of one value."""
    times = sorted(points)
    values = [None, *(points[at] for at in times), None]
    return {at: points[at] for place, at in enumerate(times) if not values[place] == points[at] == values[place + 2]}
