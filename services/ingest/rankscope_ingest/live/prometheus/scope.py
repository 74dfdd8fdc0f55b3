"""Which hosts and hours a diagnosis asks for."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from rankscope_catalog.names import culprit_hosts, host_names
from rankscope_ingest.live.prometheus.errors import NoSeries
from rankscope_schemas.moments import instant
from rankscope_schemas.report import Assessment

MOST_HOSTS = 2048
_LONGEST_S = 24 * 3600  # of a longer job, the end
_SHORTEST_S = 60  # less may hold no scrape
_SKEW_S = 300
# `instant` takes the year nearest to a date. From here that is the latest year in which the job can have run.
_HALF_A_YEAR = timedelta(days=180)


@dataclass(frozen=True)
class Scope:
    hosts: tuple[str, ...]
    hosts_left_out: int
    start_s: int
    end_s: int
    assumed_offset_s: int | None  # from UTC, where the logs name no zone

    def covers(self, other: "Scope") -> bool:
        return set(self.hosts) >= set(other.hosts) and self.start_s <= other.start_s and self.end_s >= other.end_s

    def describe_hours(self) -> str:
        start, end = (datetime.fromtimestamp(seconds, UTC) for seconds in (self.start_s, self.end_s))
        hours = f"from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
        if self.assumed_offset_s is None:
            return hours
        return f"{hours} (the logs name no zone, so {zone_name(self.assumed_offset_s)} is assumed)"


def zone_name(offset_s: int) -> str:
    hours, minutes = divmod(abs(offset_s) // 60, 60)
    return f"UTC{'-' if offset_s < 0 else '+'}{hours:02}:{minutes:02}" if offset_s else "UTC"


def scope_of(diagnosis: Assessment, now: datetime) -> Scope:
    job = diagnosis.job
    if job.simulated:
        raise NoSeries("the run is simulated")
    own = host_names(diagnosis, job.hosts)
    hosts = list(dict.fromkeys([*(host for host in culprit_hosts(diagnosis) if host in own), *own]))
    if not hosts:
        raise NoSeries("the evidence names no host of the job")
    end = instant(job.ended_at or "", job.utc_offset_s, now - _HALF_A_YEAR)
    start = end and instant(job.started_at or "", job.utc_offset_s, end)
    if not start or not end:
        raise NoSeries("the job's logs have no time stamps")
    end_s = int(end.timestamp())
    start_s = min(max(int(start.timestamp()), end_s - _LONGEST_S), end_s - _SHORTEST_S)
    assumed_s = (
        None if job.utc_offset_s is not None else int((end.astimezone().utcoffset() or timedelta()).total_seconds())
    )
    scope = Scope(tuple(hosts[:MOST_HOSTS]), len(hosts[MOST_HOSTS:]), start_s, end_s, assumed_s)
    if end_s > now.timestamp() + _SKEW_S:
        raise NoSeries(f"the job would end in the future: it ran {scope.describe_hours()}")
    return scope
