"""What the tables say about erasing: what is still needed, and where deleted rows linger."""

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_store.tables import metadata
from rankscope_store.tables.guardian import guardian_cases, holds

_WAIT_FOR_OTHERS_MS = 100  # writers wait meanwhile, and a backup may read for minutes


async def runs_behind_holds(connection: AsyncConnection) -> set[str]:
    """To delete one could release a broken node. Only the case knows of a reason that came after the hold began."""
    held = await connection.scalars(select(holds.c.reasons).where(holds.c.released_at.is_(None)))
    cases = await connection.scalars(select(guardian_cases.c.case).where(guardian_cases.c.is_open))
    faults = [fault for reasons in held for fault in reasons]
    faults += [reason["fault"] for case in cases for reason in case["reasons"]]
    return {fault["run_id"] for fault in faults if fault.get("run_id")}


async def has_unpublished_events(connection: AsyncConnection, run_id: str) -> bool:
    for outbox in (table for name, table in metadata.tables.items() if name.endswith("_outbox")):
        if await connection.scalar(select(outbox.c.event_id).where(outbox.c.run_id == run_id).limit(1)):
            return True
    return False


async def empty_write_ahead_log(connection: AsyncConnection) -> None:
    """SQLite overwrites a deleted row, but its log keeps the old page. Does nothing while others are in the way."""
    usual_ms = (await connection.exec_driver_sql("PRAGMA busy_timeout")).scalar_one()
    await connection.exec_driver_sql(f"PRAGMA busy_timeout = {_WAIT_FOR_OTHERS_MS}")
    try:
        await connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        if not connection.invalidated:  # as it is when the task was cancelled
            await connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual_ms}")
