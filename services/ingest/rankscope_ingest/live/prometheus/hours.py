"""Puts an assumed time zone to the test: another job's hours would show that job's faults."""

from collections.abc import Mapping
from datetime import datetime

from rankscope_ingest.live.prometheus.errors import NoSeries
from rankscope_ingest.live.prometheus.scope import Scope, zone_name
from rankscope_schemas.report import JobSummary

ZONES_S = range(-12 * 3600, 14 * 3600 + 1, 1800)  # from UTC
NEAR_S = 180  # a GPU is freed within seconds, but an exporter and a scrape are each up to a minute late
_BUSY_PERCENT, _IDLE_PERCENT = 20, 2
_MOST_FITTING_ZONES = 3  # GPUs that run one short job after another fall idle in every zone


def has_just_ended(scope: Scope, submitted_at: datetime) -> bool:
    """In any other zone the log's last line would be at least half an hour from its upload."""
    return abs(submitted_at.timestamp() - scope.end_s) <= NEAR_S


def is_confirmed(scope: Scope, job: JobSummary, utilisation: Mapping[int, float]) -> bool:
    """By the mean over the job's GPUs, minute by minute. Raises `NoSeries` if that contradicts the zone."""
    assumed_s = scope.assumed_offset_s or 0
    fitting = [zone_s for zone_s in ZONES_S if _falls_idle(utilisation, scope.end_s + assumed_s - zone_s)]
    if _falls_idle(utilisation, scope.end_s):
        return len(fitting) <= _MOST_FITTING_ZONES
    during = [value for at, value in utilisation.items() if scope.start_s <= at <= scope.end_s]
    was_idle = bool(during) and max(during) < _IDLE_PERCENT and (job.times.stepping_s or 0) >= NEAR_S
    if was_idle or fitting:
        seen = "were idle" if was_idle else "did not fall idle after the time"
        hint = f" Their load fits {' or '.join(map(zone_name, fitting[:3]))}." if fitting else ""
        raise NoSeries(f"the job's GPUs {seen} {scope.describe_hours()}.{hint} Set TZ to the zone of the logs.")
    return False


def _falls_idle(utilisation: Mapping[int, float], at_s: int) -> bool:
    before = [value for at, value in utilisation.items() if at_s - NEAR_S <= at < at_s]
    after = [value for at, value in utilisation.items() if at_s <= at <= at_s + NEAR_S]
    return bool(before and after) and max(before) >= _BUSY_PERCENT and min(after) < _IDLE_PERCENT
