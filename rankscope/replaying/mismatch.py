"""Tells tables that do not belong with the log, as after one of the two was lost or restored."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import select, union_all

from rankscope.replaying.letters import was_set_aside
from rankscope.server.settings import CannotServe
from rankscope_eventlog.log import EventLog
from rankscope_schemas.events import Record, RunDeleted, RunSubmitted
from rankscope_store import ledger
from rankscope_store.database import Database
from rankscope_store.tables.advisor import advisor_ledger
from rankscope_store.tables.api import api_ledger, pins
from rankscope_store.tables.diagnose import diagnose_ledger

HOW_TO_EMPTY = "empty the database (in a data folder, remove tables.db*)"
_API_QUEUE = "api"  # which takes every event
_MOST_LOOKED_AT = 200  # at each end, so that a start is never slow

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mismatch:
    words: str
    stops_the_server: bool  # only where a replay is sure to mend it, or no server could ever start again


async def check_tables(log: EventLog, database: Database) -> None:
    """For a server's start. Raises `CannotServe`, since on such tables it would strand runs and reuse revisions."""
    with suppress(OSError):  # the services will say so
        if mismatch := await find_mismatch(log, database):
            if mismatch.stops_the_server:
                raise CannotServe(mismatch.words)
            logger.error("%s", mismatch.words)


async def find_mismatch(log: EventLog, database: Database) -> Mismatch | None:
    """It looks only at the two ends of the tables."""
    if sequence := await foreign_sequence(log, database, newest=1):
        return Mismatch(
            f"THE TABLES ARE AHEAD OF THE LOG, which lacks their event {sequence}. Check that this is the right log; "
            f"then stop every service, {HOW_TO_EMPTY}, and run `rankscope replay`",
            stops_the_server=True,
        )
    settled = await log.backend.settled_up_to(_API_QUEUE)
    async with database.reading() as connection:
        last = await connection.scalar(select(api_ledger.c.sequence).order_by(api_ledger.c.sequence.desc()).limit(1))
    if missed := await _missed_event(log, database, settled, last or 0):
        return Mismatch(
            f"THE TABLES ARE BEHIND THE LOG, and lack run {missed.event.subject}'s event {missed.sequence}, so runs "
            "are missing or out of date: stop every service, and run `rankscope replay`",
            stops_the_server=last is None,  # one missed event may be one that no replay can take either
        )
    return None


async def foreign_sequence(log: EventLog, database: Database, newest: int | None = None) -> int | None:
    """A place where the tables know of an event that the log never had. One that was erased is none."""
    ledgers = (api_ledger, diagnose_ledger, advisor_ledger)
    pinned = select(pins.c.sequence, pins.c.group_key)  # a pin keeps its event's subject, and not its id
    noted = union_all(*(select(one.c.sequence, one.c.event_id) for one in ledgers), pinned)
    async with database.reading() as connection:
        rows = (await connection.execute(noted.order_by(noted.selected_columns.sequence.desc()).limit(newest))).all()
    last = await log.backend.last_sequence()  # after the tables, which other replicas may be adding to
    for sequence, name in dict.fromkeys(rows):
        record = await log.get(sequence)
        if sequence > last or (record and name not in (record.event.id, record.event.subject)):
            return int(sequence)
    return None


async def _missed_event(log: EventLog, database: Database, settled: int, last: int) -> Record | None:
    """One that the API's queue is done with, and its ledger lacks: the log's first, or the next after its own last."""
    for after in sorted({0, last}):
        record = await _next_of_a_run(log, after, settled)
        if record and not await _is_noted(database, record) and not await _is_excused(log, record):
            return record
    return None


async def _next_of_a_run(log: EventLog, after: int, up_to: int) -> Record | None:
    for _ in range(_MOST_LOOKED_AT):
        if not (record := await log.next_after(after)) or record.sequence > up_to:
            break
        if record.event.type == RunDeleted.TYPE or await log.last_of(RunSubmitted, record.event.subject):
            return record
        after = record.sequence
    return None


async def _is_noted(database: Database, record: Record) -> bool:
    async with database.reading() as connection:
        entries = await ledger.entries(connection, api_ledger, record.event.subject)
    return any(entry.event_id == record.event.id or entry.type == RunDeleted.TYPE for entry in entries)


async def _is_excused(log: EventLog, record: Record) -> bool:
    """The API set it aside, or its run is being deleted."""
    is_purged = record.event.type != RunDeleted.TYPE and await log.last_of(RunDeleted, record.event.subject)
    return bool(is_purged) or await was_set_aside(log, record.event, "api")
