"""The two logs and the tables, on either backend."""

import logging
from dataclasses import dataclass

from rankscope.server.settings import Storage
from rankscope_eventlog.backend import OBSERVATIONS
from rankscope_eventlog.consumer import patiently
from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_eventlog.log import EventLog
from rankscope_store.database import Database

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stores:
    log: EventLog
    observations: EventLog
    database: Database

    @classmethod
    def of(cls, storage: Storage) -> "Stores":
        if (nats_url := storage.nats_url) and storage.database_url:
            if storage.data:
                logger.warning("--data is not used, since NATS and Postgres keep the data")
            events = JetStreamBackend(nats_url, options=storage.nats)
            observations = JetStreamBackend(nats_url, stream=OBSERVATIONS, options=storage.nats)
            return cls(EventLog(events), EventLog(observations), Database.postgres(storage.database_url))
        folder = storage.folder
        logs = EventLog(EmbeddedBackend(folder)), EventLog(EmbeddedBackend(folder / "nodes", OBSERVATIONS))
        return cls(*logs, Database.sqlite(folder / "tables.db"))

    async def open(self) -> None:
        """Waits for whatever does not answer yet."""
        await self.open_logs()  # first, as this claims the data folder
        await patiently(self.database.open)

    async def open_logs(self) -> None:
        await patiently(self.log.backend.open)
        await patiently(self.observations.backend.open)

    async def close(self) -> None:
        for store in (self.database, self.observations.backend, self.log.backend):
            await store.close()
