"""An event that a service could not handle at the time is no news when a replay cannot either."""

from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import Event, RunFailed, Service


async def was_set_aside(log: EventLog, event: Event, service: Service | None = None) -> bool:
    """By that service, or by any."""
    failures = [record.event.data for record in await log.all_of(RunFailed, event.subject)]
    return any(one.get("event_id") == event.id and service in (None, one.get("service")) for one in failures)
