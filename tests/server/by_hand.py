"""The services in the test's own process, with their events handed to them."""

import asyncio
import io
from contextlib import closing

from sqlalchemy import select

from rankscope_advisor.service import advisor_consumer
from rankscope_api.forms import Description
from rankscope_api.service import ApiService
from rankscope_diagnose.service import diagnose_consumers
from rankscope_eventlog.pack import PackWriter
from rankscope_ingest.service import ingest_consumers


def pack_of(files):
    with closing(PackWriter(pack := io.BytesIO())) as writer:
        for name, content in files.items():
            writer.begin(name)
            writer.write(content)
    return pack


class Services:
    def __init__(self, log, database):
        self.log, self.database = log, database
        self.api = ApiService(log, database, asyncio.Event())
        self.ingest, self.ingest_large, *more = ingest_consumers(log)
        self.diagnose, self.diagnose_large = diagnose_consumers(log, database)
        self.all = [self.api.consumer(), self.ingest, self.diagnose, advisor_consumer(log, database)]
        self.all += [self.ingest_large, self.diagnose_large, *more]

    async def submit(self, first, *later):
        run_id = await self.api.submit(Description(), pack_of(first), None)
        for files in later:
            await self.add(run_id, files)
        return run_id

    async def add(self, run_id, files):
        await self.api.add_evidence(run_id, pack_of(files), None)

    async def deliveries(self, consumers, after=0):
        found = []
        while record := await self.log.next_after(after):
            found += [(consumer, record) for consumer in consumers if record.event.type in consumer.types]
            after = record.sequence
        return found

    async def drain(self, consumers, arrange=list):
        """Hands over every event, and then those that follow from them."""
        after = 0
        while deliveries := await self.deliveries(consumers, after):
            after = deliveries[-1][1].sequence
            for consumer, record in arrange(deliveries):
                await consumer.handle(record)

    async def rows(self, *wanted):
        async with self.database.reading() as connection:
            return [(await connection.execute(select(table).order_by(*table.primary_key))).all() for table in wanted]
