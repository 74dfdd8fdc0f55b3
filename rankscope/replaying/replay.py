"""Hands every recorded event to the projections. Each is idempotent, so a replay may be cut short anywhere."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence

from sqlalchemy import func, select

from rankscope.replaying.letters import was_set_aside
from rankscope.replaying.mismatch import HOW_TO_EMPTY, foreign_sequence
from rankscope.replaying.stalls import stalled_runs
from rankscope.replaying.summary import CannotReplay, Problem, Summary
from rankscope.server.stores import Stores
from rankscope_advisor.replay import advisor_projection, webhook_projection
from rankscope_api.replay import api_projection, observations_projection
from rankscope_diagnose.replay import diagnose_projection
from rankscope_eventlog.consumer import Consumer
from rankscope_eventlog.errors import MissingBlob, Unprocessable
from rankscope_eventlog.log import EventLog
from rankscope_guardian.replay import GuardianReplay
from rankscope_schemas.events import Record, RunDeleted
from rankscope_store.tables.api import api_ledger, runs
from rankscope_store.tables.guardian import holds

Progress = Callable[[str, int, int], None]  # what is being replayed, the sequence reached, and the last

logger = logging.getLogger(__name__)


async def replay(stores: Stores, progress: Progress = lambda *_: None) -> Summary:
    """Writes nothing to the logs. Raises `CannotReplay`, or an `OSError` at an outage."""
    log, database, summary = stores.log, stores.database, Summary()
    if sequence := await foreign_sequence(log, database):
        raise CannotReplay(
            f"the tables know of an event {sequence} that this log never had, so they are newer than it or another "
            f"log's. Check that this is the right log; then {HOW_TO_EMPTY}, and replay again"
        )

    consumers = [observations_projection(stores.observations, database)]
    async for record in _records(stores.observations, "observations", progress):
        summary.observations += 1
        reasons = await _project(log, consumers, record)
        summary.problems += [Problem(record.event.subject, why, record.sequence) for why in reasons]

    guardian = GuardianReplay(log, database)
    consumers = await projections(stores, guardian)
    async for record in _records(log, "events", progress):
        summary.events += 1
        if record.event.type == RunDeleted.TYPE or not await log.last_of(RunDeleted, record.event.subject):
            reasons = [*await _missing_blobs(log, record), *await _project(log, consumers, record)]
            summary.problems += [Problem(record.event.subject, why, record.sequence) for why in dict.fromkeys(reasons)]
    await guardian.update_cases()

    for run_id in await stalled_runs(log, database):
        summary.problems.append(Problem(run_id, f"it is pending, and no work is queued: rankscope rediagnose {run_id}"))
    await _count(stores, summary)
    return summary


async def projections(stores: Stores, guardian: GuardianReplay) -> list[Consumer]:
    """The API's comes last, as it is by its ledger that a server tells a replay that was cut short."""
    log, database = stores.log, stores.database
    return [
        diagnose_projection(log, database),
        advisor_projection(log, database),
        await webhook_projection(log, database),
        guardian.projection(),
        api_projection(log, database),
    ]


async def _records(log: EventLog, what: str, progress: Progress) -> AsyncIterator[Record]:
    after, last = 0, await log.backend.last_sequence()
    while after < last and (record := await log.next_after(after)):
        yield record
        progress(what, after := record.sequence, last)


async def _missing_blobs(log: EventLog, record: Record) -> list[str]:
    """No table needs an upload or its facts, but a later revision does, and the time to learn of a loss is now."""
    return [str(MissingBlob(blob.key)) for blob in record.event.blobs() if not await log.backend.has_blob(blob.key)]


async def _project(log: EventLog, consumers: Sequence[Consumer], record: Record) -> list[str]:
    """Returns why any of them could not take the event."""
    event, reasons = record.event, []
    for consumer in (consumer for consumer in consumers if event.type in consumer.types):
        try:
            await consumer.handle(record)
        except OSError:
            raise
        except MissingBlob as error:
            reasons.append(str(error))
        except Exception as error:
            if await was_set_aside(log, event):
                continue
            if not isinstance(error, Unprocessable):
                logger.exception("event %d could not be replayed", record.sequence)
            # Any other error's text could quote a secret from the evidence.
            reasons.append(str(error) if isinstance(error, Unprocessable) else f"{event.type}: {type(error).__name__}")
    return reasons


async def _count(stores: Stores, summary: Summary) -> None:
    count = select(func.count())
    async with stores.database.reading() as connection:
        summary.runs = await connection.scalar(count.select_from(runs)) or 0
        summary.pending_runs = await connection.scalar(count.where(runs.c.status == "pending")) or 0
        summary.deleted_runs = await connection.scalar(count.where(api_ledger.c.type == RunDeleted.TYPE)) or 0
        summary.open_holds = await connection.scalar(count.where(holds.c.released_at.is_(None))) or 0
