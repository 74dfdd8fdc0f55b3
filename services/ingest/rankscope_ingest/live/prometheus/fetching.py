"""One run's queries, and the files that come of them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from statistics import fmean

from rankscope_bundle.sources import Source
from rankscope_ingest.live.prometheus import hours, metrics
from rankscope_ingest.live.prometheus.client import Prometheus, Series, connect
from rankscope_ingest.live.prometheus.errors import NoSeries
from rankscope_ingest.live.prometheus.exposition import Exposition, around_changes
from rankscope_ingest.live.prometheus.hosts import Hosts, one_of
from rankscope_ingest.live.prometheus.scope import Scope
from rankscope_ingest.readers.dcgm_exporter import is_reading, scaled
from rankscope_ingest.readers.load.devices import VIRTUAL
from rankscope_ingest.readers.ports.exporter_series import CPU_SECONDS, OF_PORTS, UNAME
from rankscope_report.words import counted, listing
from rankscope_schemas.moments import ASSUMED_HOURS_FOLDER
from rankscope_schemas.report import JobSummary

_BATCH_HOSTS = 64
_MARGIN_S = 120  # for faults, as the rules allow. Levels get none, since outside the job they are another job's.
_FINEST_STEP_S = 15
_WIDEST_WINDOW_S = 300  # how much older than its step a sample may be
# A host of 8 GPUs has some 100 series of levels, so these are 1.2 million samples.
_LEVEL_STEPS_OF_ALL_HOSTS, _MOST_LEVEL_STEPS = 12_288, 240
_COUNTER_STEPS = 4
_MOST_FAULT_STEPS = 6000  # a day at the finest step, and below Prometheus's limit
_MOST_CLOSER_LOOKS = 32  # for each metric; the others are left out
_ZONE_TEST_HOSTS = 8
_REAL_DEVICES = f"device!~{one_of([f'(?:{VIRTUAL.pattern}).*'])}"  # a Kubernetes node has hundreds of others
_FILES = {"DCGM_": "dcgm.prom", "node_": "node-exporter.prom"}


@dataclass(frozen=True)
class Fetched:
    sources: list[Source]
    summary: str


def fetch(url: str, scope: Scope, job: JobSummary, submitted_at: datetime, folder: Path) -> Fetched:
    """Writes into `folder`. Raises `NoSeries`, also if only some queries fail: a GPU is judged against its peers."""
    exposition, is_sure = Exposition(), scope.assumed_offset_s is None or hours.has_just_ended(scope, submitted_at)
    with connect(url) as prometheus:
        queries = _Queries(prometheus, scope)
        is_sure = is_sure or hours.is_confirmed(scope, job, queries.utilisation_in_every_zone())
        for first in range(0, len(scope.hosts), _BATCH_HOSTS):
            for host, series in queries.of_batch(scope.hosts[first : first + _BATCH_HOSTS]):
                exposition.add(host, series)

    ambiguous = exposition.drop_ambiguous_hosts()
    notes = [f"Left out {listing(ambiguous)}: several machines have that name."] if ambiguous else []
    with_gpus, with_nodes = map(exposition.hosts_with, _FILES)
    if not with_gpus and not with_nodes:
        raise NoSeries(" ".join([f"no series matches {listing(scope.hosts)} {scope.describe_hours()}.", *notes]))
    if scope.hosts_left_out:
        notes.append(f"Left out {counted(scope.hosts_left_out, 'more host')}.")
    if not is_sure:
        notes.append("Nothing confirms that zone, so these series alone give no confident verdict.")
    counts = f"GPU series of {len(with_gpus):,} and node series of {len(with_nodes):,}"
    summary = " ".join([f"{counts} of {counted(len(scope.hosts), 'host')}, {scope.describe_hours()}.", *notes])

    sources = []
    for (prefix, name), hosts in zip(_FILES.items(), (with_gpus, with_nodes), strict=True):
        if hosts:
            with (folder / name).open("w") as file:
                # The rules read a sample's time on the clock of the logs, where those name no zone.
                file.write(f"# Fetched from Prometheus. Times are moved by {scope.assumed_offset_s or 0} s.\n")
                file.writelines(exposition.lines(prefix, scope.assumed_offset_s or 0))
            sources.append(Source(f"{'prometheus' if is_sure else ASSUMED_HOURS_FOLDER}/{name}", folder / name))
    return Fetched(sources, summary)


class _Queries:
    def __init__(self, prometheus: Prometheus, scope: Scope) -> None:
        self._prometheus, self._scope = prometheus, scope
        self._closer_looks: Counter[str] = Counter()

    def utilisation_in_every_zone(self) -> dict[int, float]:
        """The mean over some of the job's GPUs, for each minute that its logs could mean."""
        scope, hosts = self._scope, self._located(self._scope.hosts[:_ZONE_TEST_HOSTS])
        end_s = scope.end_s + (scope.assumed_offset_s or 0)
        start_s = min(scope.start_s, end_s - max(hours.ZONES_S) - hours.NEAR_S)
        end_s += hours.NEAR_S - min(hours.ZONES_S)
        minutes: dict[int, list[float]] = defaultdict(list)
        for series in self._prometheus.over(hosts.query(metrics.UTILISATION, 60), start_s, end_s, 60):
            if not hosts.owner(series.labels) or (name := series.labels.get("__name__", "")) not in metrics.UTILISATION:
                continue
            for at, value in series.points.items():
                if is_reading(value):
                    minutes[at].append(scaled(name, value))
        return {at: fmean(values) for at, values in minutes.items()}

    def of_batch(self, names: Sequence[str]) -> Iterator[tuple[str, Series]]:
        hosts, level_steps = self._located(names), _LEVEL_STEPS_OF_ALL_HOSTS // len(self._scope.hosts)
        found = self._sampled(hosts, metrics.LEVELS, min(level_steps, _MOST_LEVEL_STEPS))
        found += self._sampled(hosts, metrics.COUNTERS, _COUNTER_STEPS)
        cpus = self._sampled(hosts, [CPU_SECONDS], _COUNTER_STEPS, "sum without (cpu)")
        found += [replace(series, labels=series.labels | {"__name__": CPU_SECONDS}) for series in cpus]
        found += self._faults(hosts)
        return ((host, series) for series in found if (host := hosts.owner(series.labels)))

    def _located(self, names: Sequence[str]) -> Hosts:
        hosts = Hosts(names)
        hosts.learn_addresses(series.labels for series in self._sampled(hosts, [UNAME], _COUNTER_STEPS))
        return hosts

    def _faults(self, hosts: Hosts) -> list[Series]:
        """A coarse step would move a change to the job's end, so the series that may have changed are fetched again."""
        start_s, end_s, step_s = self._steps(_COUNTER_STEPS, _MARGIN_S)
        # Whole steps, to see the last sample of a node that died.
        of_gpus = self._prometheus.over(hosts.query(metrics.GPU_FAULTS, step_s), start_s, end_s, step_s)
        of_ports = self._sampled(hosts, OF_PORTS, _COUNTER_STEPS, margin_s=_MARGIN_S)
        found = []
        for series in sorted([*of_gpus, *of_ports], key=_is_steady):
            kind = series.labels.get("__name__", "")
            if _is_steady(series) and not (kind in metrics.GPU_FAULTS and any(series.points.values())):
                found.append(series)
            elif self._closer_looks[kind] < _MOST_CLOSER_LOOKS:
                self._closer_looks[kind] += 1
                found += self._in_detail(series)
        return [replace(series, points=around_changes(series.points)) for series in found]

    def _in_detail(self, series: Series) -> list[Series]:
        itself = ",".join(f"{label}={json.dumps(value, ensure_ascii=False)}" for label, value in series.labels.items())
        start_s, end_s, step_s = self._steps(_MOST_FAULT_STEPS, _MARGIN_S)
        return self._prometheus.over(f"last_over_time({{{itself}}}[{step_s}s])", start_s, end_s, step_s)

    def _sampled(
        self, hosts: Hosts, names: Sequence[str], steps: int, total: str = "", margin_s: int = 0
    ) -> list[Series]:
        start_s, end_s, step_s = self._steps(steps, margin_s)
        query = hosts.query(names, min(step_s, _WIDEST_WINDOW_S), _REAL_DEVICES)
        return self._prometheus.over(f"{total}({query})", start_s, end_s, step_s)

    def _steps(self, steps: int, margin_s: int) -> tuple[int, int, int]:
        """The first comes late enough for its window to lie within the span."""
        start_s, end_s = self._scope.start_s - margin_s, self._scope.end_s + margin_s
        start_s += min(max(_FINEST_STEP_S, (end_s - start_s) // (steps + 1)), _WIDEST_WINDOW_S)
        return start_s, end_s, max(_FINEST_STEP_S, (end_s - start_s) // steps)


def _is_steady(series: Series) -> bool:
    return len(set(series.points.values())) <= 1
