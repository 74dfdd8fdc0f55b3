"""Each group's runs in the order of their starts, and its pins. Every query reads a short range of one index."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, RowMapping, Select, delete, insert, literal, select, tuple_, update
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_schemas.events import BaselinePinned, Record
from rankscope_schemas.history import Group, PastRun, Pin, Setup, Standing
from rankscope_store.columns import Key
from rankscope_store.tables.api import history, pins

_ORDER = (history.c.started_at, history.c.submitted_at, history.c.run_id)
_ROWS = select(*(column for column in history.c if column is not history.c.setup))  # which can name thousands of hosts


class HistoryRow(PastRun):
    workload: str
    slow: bool = False  # by its own evidence, whether or not a cause was named
    best: dict[str, float]  # of a run that counts: the group's best pace up to and with it

    @property
    def group(self) -> Group:
        return Group(workload=Key.clean(self.workload), gpus=self.gpus, simulated=self.simulated)


async def add_row(connection: AsyncConnection, row: HistoryRow, setup: Setup) -> None:
    values = dict(row) | {"gpus": row.gpus or 0, "setup": setup.model_dump()} | _standing(row, row.standing, row.best)
    await connection.execute(insert(history), values)


async def set_standing(
    connection: AsyncConnection, row: HistoryRow, standing: Standing, best: Mapping[str, float]
) -> None:
    await connection.execute(update(history).where(history.c.run_id == row.run_id), _standing(row, standing, best))


def _standing(row: HistoryRow, standing: Standing, best: Mapping[str, float]) -> dict[str, Any]:
    return {"standing": standing, "best": dict(best), "counts_for": row.group.key if standing == "counted" else None}


async def remove_row(connection: AsyncConnection, run_id: str) -> None:
    await connection.execute(delete(history).where(history.c.run_id == run_id))


async def find_row(connection: AsyncConnection, run_id: str) -> HistoryRow | None:
    return next(iter(await _read(connection, _ROWS.where(history.c.run_id == run_id))), None)


async def setups_of(connection: AsyncConnection, run_ids: Sequence[str]) -> dict[str, Setup]:
    rows = await connection.execute(select(history.c.run_id, history.c.setup).where(history.c.run_id.in_(run_ids)))
    return {run_id: Setup.model_validate(setup) for run_id, setup in rows}


async def latest_rows(connection: AsyncConnection, group: Group, limit: int) -> list[HistoryRow]:
    """Newest first."""
    return await _read(connection, _newest_first(_of(group)).limit(limit))


async def counted_rows(
    connection: AsyncConnection, group: Group, limit: int, before: HistoryRow | None = None
) -> list[HistoryRow]:
    """Newest first."""
    query = _newest_first(_ROWS.where(history.c.counts_for == group.key)).limit(limit)
    return await _read(connection, query.where(tuple_(*_ORDER) < _place(before)) if before else query)


async def rows_after(connection: AsyncConnection, row: HistoryRow, limit: int) -> list[HistoryRow]:
    """Oldest first."""
    return await _read(connection, _of(row.group).where(tuple_(*_ORDER) > _place(row)).order_by(*_ORDER).limit(limit))


async def groups_of(connection: AsyncConnection, workload: str) -> list[Group]:
    """Leaps from one GPU count to the next, where DISTINCT would read every run."""
    groups = []
    for simulated in (False, True):
        sizes = select(history.c.gpus).where(history.c.workload == workload, history.c.simulated == simulated)
        gpus: int | None = -1
        while (
            gpus := await connection.scalar(sizes.where(history.c.gpus > gpus).order_by("gpus").limit(1))
        ) is not None:
            groups.append(Group(workload=Key.clean(workload), gpus=gpus or None, simulated=simulated))
    return groups


async def add_pin(connection: AsyncConnection, record: Record, pin: BaselinePinned) -> None:
    """Call under the group's lock."""
    key = {"group_key": pin.key, "sequence": record.sequence}
    if not await connection.scalar(select(pins.c.run_id).filter_by(**key)):
        values = {"run_id": pin.run_id, "pinned": pin.pinned, "time": record.event.time}
        await connection.execute(insert(pins), key | values)


async def latest_pins(connection: AsyncConnection, group: Group, limit: int) -> list[Pin]:
    """Newest first, without those of deleted runs."""
    query = _pins_of(group).join(history, history.c.run_id == pins.c.run_id).limit(limit)
    return [Pin.model_validate(dict(row)) for row in (await connection.execute(query)).mappings()]


async def pinned_row(connection: AsyncConnection, group: Group) -> HistoryRow | None:
    """A pin lapses when its run is deleted, or more evidence moves it to another group."""
    pin = (await connection.execute(_pins_of(group).limit(1))).first()
    row = await find_row(connection, pin.run_id) if pin and pin.pinned else None
    return row if row and row.group == group else None


def _pins_of(group: Group) -> Select[Any]:
    return select(pins).where(pins.c.group_key == group.key).order_by(pins.c.sequence.desc())


def _of(group: Group) -> Select[Any]:
    return _ROWS.filter_by(workload=group.workload, simulated=group.simulated, gpus=group.gpus or 0)


def _newest_first(query: Select[Any]) -> Select[Any]:
    return query.order_by(*(column.desc() for column in _ORDER))


def _place(row: HistoryRow) -> ColumnElement[Any]:
    return tuple_(*(literal(getattr(row, column.name), column.type) for column in _ORDER))


async def _read(connection: AsyncConnection, query: Select[Any]) -> list[HistoryRow]:
    return [_row(values) for values in (await connection.execute(query)).mappings()]


def _row(values: RowMapping) -> HistoryRow:
    return HistoryRow.model_validate({**values, "gpus": values["gpus"] or None})
