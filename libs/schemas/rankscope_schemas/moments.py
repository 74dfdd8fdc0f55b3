"""Puts a report's times, which are on the clock of the job's logs, on the world's."""

from datetime import UTC, datetime, timedelta, timezone

# Holds the series that were fetched for logs with no zone, where nothing confirms the zone that was assumed.
ASSUMED_HOURS_FOLDER = "prometheus-assumed-hours"


def instant(time: str, utc_offset_s: int | None, near: datetime) -> datetime | None:
    """Logs that name no zone are taken to be in this process's. A date with no year gets the one nearest `near`."""
    years = range(near.year - 1, near.year + 2)
    instants = []
    for text in [f"{year}{time[1:]}" for year in years] if time.startswith("--") else [time]:
        try:
            zone = None if utc_offset_s is None else timezone(timedelta(seconds=utc_offset_s))
            instants.append(datetime.fromisoformat(text).replace(tzinfo=zone).astimezone(UTC))
        except (ValueError, OverflowError):
            continue  # 29 February, or what is no time
    return min(instants, key=lambda one: abs(one - near), default=None)
