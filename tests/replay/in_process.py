"""A whole server in the test's own process: the real queues, handlers, routes and guardian, and a made-up cluster."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import patch

import httpx
from sqlalchemy import select

from rankscope.server.stores import Stores
from rankscope_advisor.notify import notify_consumer
from rankscope_advisor.service import advisor_consumer
from rankscope_api.app import api_app
from rankscope_api.auth import Access
from rankscope_api.service import ApiService
from rankscope_diagnose.service import diagnose_consumers
from rankscope_eventlog.consumer import consume
from rankscope_eventlog.errors import Unprocessable
from rankscope_guardian.fleet import Machine
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_guardian.service import Guardian
from rankscope_ingest.service import ingest_consumers
from rankscope_store import tables
from tests.server.calls import soon

_POLICY = Policy(enforce=True, release_after_s=0, max_held=99, max_per_window=99)


class Cluster:
    """Stands in for a scheduler."""

    def __init__(self, *names):
        self.machines, self.orders = {name: Machine(name) for name in names}, []

    async def follow(self):
        yield dict(self.machines), True
        await asyncio.Event().wait()

    async def read(self, name):
        return self.machines.get(name)

    async def carry_out(self, order, machine):
        self.orders.append((order.action, machine.name))
        cordoned = {"cordon": True, "uncordon": False}.get(order.action, machine.cordoned)
        self.machines[machine.name] = replace(machine, cordoned=cordoned, mark=order.hold_id or None)

    async def _nothing(self, *_):
        pass

    check_rights = announce = close = _nothing


@asynccontextmanager
async def opened(storage):
    stores = Stores.of(storage)
    try:
        await stores.open()
        yield stores
    finally:
        await stores.close()


def client_of(stores):
    """The routes alone, with nothing at work behind them."""
    app = api_app(ApiService(stores.log, stores.database, asyncio.Event()), [], Access())
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")


async def rows_of(database, but=()):
    async with database.reading() as connection:
        return {
            name: [row._asdict() for row in await connection.execute(select(table).order_by(*table.primary_key))]
            for name, table in tables.metadata.tables.items()
            if name not in but
        }


@asynccontextmanager
async def serving(stores, cluster=None, webhook=None):
    server = Server(stores)
    try:
        server.start(cluster, webhook)
        yield server
    finally:
        await server.stop()


class Server:
    def __init__(self, stores):
        self.stores, self.log, self.http = stores, stores.log, client_of(stores)
        self.refused = set()  # (service, type): it sets such events aside
        self._tasks, self._stops = {}, defaultdict(asyncio.Event)  # by log and queue; by queue

    def start(self, cluster, webhook):
        log, observations, database = self.log, self.stores.observations, self.stores.database
        api = ApiService(log, database, asyncio.Event())
        consumers = [api.consumer(), *ingest_consumers(log), *diagnose_consumers(log, database)]
        consumers += [advisor_consumer(log, database)]
        consumers += [notify_consumer(log, database, webhook.url)] if webhook else []
        for its_log, its_consumers in {log: consumers, observations: [api.observations_consumer(observations)]}.items():
            for consumer in its_consumers:
                work = consume(its_log, self._refusing(consumer), self._stops[consumer.queue], 5)
                self._tasks[its_log, consumer.queue] = asyncio.create_task(work)
        if cluster:
            with patch("rankscope_guardian.service.SlurmAdapter", lambda _: cluster):
                guardian = Guardian(log, observations, database, Scheduler.SLURM, _POLICY)
            task = asyncio.create_task(guardian.run(self._stops["guardian-slurm"], 5))
            self._tasks |= {(log, "guardian-slurm"): task, (observations, "guardian-slurm"): task}

    def _refusing(self, consumer):
        async def handle(record):
            if (consumer.service, record.event.type) in self.refused:
                raise Unprocessable("it is out of order")
            await consumer.handle(record)

        return replace(consumer, handle=handle)

    async def stop(self, *queues):
        """Those, or all. A wait that was cancelled would keep NATS's next event for the length of a loan."""
        queues = queues or list(self._stops)
        for queue in queues:
            self._stops[queue].set()
        await asyncio.gather(*(self._tasks.pop(key) for key in list(self._tasks) if key[1] in queues))

    async def settle(self):
        """Until no queue has anything left."""

        async def is_idle():
            for task in self._tasks.values():
                assert not task.done(), task.result()
            last = await self.log.backend.last_sequence()
            for log, queue in self._tasks:
                if not await _is_done_with_all(log, queue):
                    return False
            return last == await self.log.backend.last_sequence()

        await soon(is_idle)

    async def ask(self, method, path, **options):
        """The answer, once all that follows from the request is done."""
        response = await self.http.request(method, path, **options)
        assert response.is_success, response.text
        await self.settle()
        return response.json() if response.content else None

    async def upload(self, files, to=None, key=None, **fields):
        path, parts = f"/api/runs/{to}/evidence" if to else "/api/runs", [("files", file) for file in files.items()]
        return (
            await self.ask("POST", path, files=parts, data=fields, headers={"Idempotency-Key": key} if key else {})
        )["id"]

    async def run(self, run_id):
        return (await self.http.get(f"/api/runs/{run_id}")).raise_for_status().json()

    async def holds(self, node, count, is_open):
        """Waits until the log has that many of the node's holds, and the last is open or not."""

        async def are_there():
            rows = await rows_of(self.stores.database, but=set(tables.metadata.tables) - {"holds", "guardian_outbox"})
            its = [row for row in rows["holds"] if row["node"] == node]
            return (
                len(its) == count
                and any(not row["released_at"] for row in its) == is_open
                and not rows["guardian_outbox"]
            )

        await soon(are_there)
        await self.settle()


async def _is_done_with_all(log, queue):
    try:
        # An embedded queue that does not exist yet has no backlog either.
        return queue in getattr(log.backend, "_types_by_queue", [queue]) and not await log.backend.backlog(queue)
    except OSError:  # NATS has no such queue yet
        return False
