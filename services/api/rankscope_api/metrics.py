"""`/metrics`: this process's own counts, and gauges that are asked for at each scrape."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from fastapi import APIRouter, Response
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_api.health import Health, promptly
from rankscope_eventlog import measures
from rankscope_eventlog.backend import Backend
from rankscope_store.database import Database
from rankscope_store.dead_letters import count_standing
from rankscope_store.pending import count_pending

_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LAG = "rankscope_consumer_lag_events", "Events that a queue has yet to settle."
_PENDING = "rankscope_pending_runs", "Runs that wait for their report."
_STANDING = "rankscope_standing_dead_letters", "Events that are set aside, and not yet handled by a retry."
_ROOM = "rankscope_room_bytes", "Free space where the evidence is stored."
_READY = "rankscope_ready", "1 if the event log and the database answer."


@dataclass(frozen=True)
class Reading:
    name: str
    help: str
    ask: Callable[[], Awaitable[float | None]]
    labels: Mapping[str, str] = field(default_factory=dict)


Readings = Callable[[], Iterable[Reading]]


def lag_readings(stream: str, backend: Backend, others: Collection[str] = ()) -> Iterator[Reading]:
    """Of the queues that this process takes from, and of `others`."""
    for queue in sorted(measures.queues_of(backend).union(others)):
        yield Reading(*_LAG, partial(backend.backlog, queue), {"stream": stream, "queue": queue})


def api_readings(backend: Backend, database: Database) -> list[Reading]:
    async def counted(count: Callable[[AsyncConnection], Awaitable[int]]) -> int:
        async with database.reading() as connection:
            return await count(connection)

    return [
        Reading(*_PENDING, partial(counted, count_pending)),
        Reading(*_STANDING, partial(counted, count_standing)),
        Reading(*_ROOM, backend.room_bytes),
    ]


def metrics_router(health: Health, readings: Readings) -> APIRouter:
    router = APIRouter(tags=["health"])

    async def is_ready() -> bool:
        return not await health.trouble()

    @router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def get_metrics() -> Response:
        """In Prometheus's text format. A gauge that cannot be read now is left out."""
        wanted = list(readings())
        ready, *values = await asyncio.gather(is_ready(), *map(_value_of, wanted))
        scraped = CollectorRegistry()
        ProcessCollector(registry=scraped)
        Gauge(*_READY, registry=scraped).set(bool(ready))
        gauges: dict[str, Gauge] = {}
        for reading, value in zip(wanted, values, strict=True):
            if value is not None:
                if reading.name not in gauges:
                    gauges[reading.name] = Gauge(reading.name, reading.help, reading.labels, registry=scraped)
                gauge = gauges[reading.name]
                (gauge.labels(**reading.labels) if reading.labels else gauge).set(value)
        return Response(generate_latest(scraped) + generate_latest(measures.REGISTRY), media_type=_MEDIA_TYPE)

    return router


async def _value_of(reading: Reading) -> float | None:
    with suppress(OSError):
        return await promptly(reading.ask())
    return None
