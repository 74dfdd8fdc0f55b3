"""Runs that would stay pending for ever, as when a server took their events while its tables were empty."""

from sqlalchemy import select

from rankscope_advisor.service import advisor_consumer
from rankscope_diagnose.service import diagnose_consumers
from rankscope_eventlog.log import EventLog
from rankscope_ingest.service import ingest_consumers
from rankscope_schemas.events import RetryRequested, RunSubmitted
from rankscope_store import ledger
from rankscope_store.database import Database
from rankscope_store.tables.api import api_ledger, runs


async def stalled_runs(log: EventLog, database: Database) -> list[str]:
    """Those of which no queue has an event left."""
    workers = [*ingest_consumers(log), *diagnose_consumers(log, database), advisor_consumer(log, database)]
    takes = {worker.queue: {*worker.types, RetryRequested.TYPE} for worker in workers}
    takes["api"] = {RunSubmitted.TYPE, RetryRequested.TYPE}
    settled = {queue: await log.backend.settled_up_to(queue) for queue in takes}
    stalled = []
    async with database.reading() as connection:
        for run_id in await connection.scalars(select(runs.c.id).filter_by(status="pending").order_by(runs.c.id)):
            entries = await ledger.entries(connection, api_ledger, run_id)
            if not any(one.type in takes[name] and one.sequence > settled[name] for name in takes for one in entries):
                stalled.append(run_id)
    return stalled
