"""The list of runs."""

import re
from collections.abc import Collection
from datetime import UTC, datetime

from pydantic import Field, field_validator
from sqlalchemy import delete, insert, literal, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Model
from rankscope_schemas.runs import Run
from rankscope_store.columns import Instant, Key
from rankscope_store.ledger import forget
from rankscope_store.tables.api import run_hosts, runs


class RunFilter(Model):
    workload: str | None = None
    cause: Cause | None = None
    host: str | None = Field(default=None, description="One of the job's hosts, or a culprit's. Never a simulated one.")
    job_id: str | None = None
    since: datetime | None = Field(
        default=None, description="Submitted at or after this time; in UTC unless it has a zone."
    )

    @field_validator("since", mode="before")
    @classmethod
    def _with_plus(cls, time: object) -> object:
        """The `+` of a zone arrives as a space, unless the client escaped it."""
        return re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", time) if isinstance(time, str) else time

    @field_validator("since")
    @classmethod
    def _in_utc(cls, time: datetime | None) -> datetime | None:
        try:
            return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
        except OverflowError as error:
            raise ValueError("the time is out of range") from error


async def save_run(connection: AsyncConnection, run: Run, hosts: Collection[str]) -> None:
    await remove_run(connection, run.id)
    await connection.execute(
        insert(runs), dict(run) | run.model_dump(mode="json", include={"verdict", "correction", "dead_letters"})
    )
    common = {"run_id": run.id, "submitted_at": run.submitted_at, "workload": run.workload, "cause": run.cause}
    if rows := [common | {"host": host} for host in set(map(Key.clean, hosts))]:
        await connection.execute(insert(run_hosts), rows)


async def remove_run(connection: AsyncConnection, run_id: str) -> None:
    await connection.execute(delete(runs).where(runs.c.id == run_id))
    await forget(connection, run_id, run_hosts)


async def find_run(connection: AsyncConnection, run_id: str) -> Run | None:
    row = (await connection.execute(select(runs).where(runs.c.id == run_id))).mappings().first()
    return Run.model_validate(dict(row)) if row else None


async def list_runs(
    connection: AsyncConnection, wanted: RunFilter, limit: int, before: tuple[datetime, str] | None = None
) -> list[Run]:
    """Newest first. `before` is the time and id of the last run of the page before."""
    query, indexed, run_id = select(runs), runs, runs.c.id
    if wanted.host is not None:
        query = query.join(run_hosts, run_hosts.c.run_id == runs.c.id).where(run_hosts.c.host == wanted.host)
        indexed, run_id = run_hosts, run_hosts.c.run_id
    time = indexed.c.submitted_at
    for column in (indexed.c.workload, indexed.c.cause, runs.c.job_id):
        if (value := getattr(wanted, column.name)) is not None:
            query = query.where(column == value)
    if wanted.since:
        query = query.where(time >= wanted.since)
    if before:
        query = query.where(tuple_(time, run_id) < tuple_(literal(before[0], Instant), literal(before[1])))
    rows = await connection.execute(query.order_by(time.desc(), run_id.desc()).limit(limit))
    return [Run.model_validate(dict(row)) for row in rows.mappings()]
