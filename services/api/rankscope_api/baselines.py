"""Reads deltas, baselines and scaling from the history."""

from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_report.baseline import WINDOW, baseline_of, describe_baseline
from rankscope_report.run_deltas import run_deltas
from rankscope_schemas.history import BaselineHistory, Group, RunDeltas
from rankscope_store import history
from rankscope_store.history import HistoryRow

_RUNS_READ_PER_SIZE = 100  # for scaling


async def deltas_of(connection: AsyncConnection, run_id: str) -> RunDeltas:
    """Of a run that has a report."""
    if not (run := await history.find_row(connection, run_id)):
        return RunDeltas(run_id=run_id, summary="There is no baseline: the run was submitted without a workload.")
    recent = await history.counted_rows(connection, run.group, WINDOW, before=run)
    pinned = await history.pinned_row(connection, run.group)
    against = [pinned] if pinned else recent
    setups = await history.setups_of(connection, [run_id, *(row.run_id for row in against)])
    return run_deltas(run, run.group, recent, pinned, setups)


async def choose_group(connection: AsyncConnection, workload: str, gpus: int | None, simulated: bool | None) -> Group:
    """That of the latest run that fits, and a real one if any does. `gpus` is 0 for an unknown count."""
    groups = await history.groups_of(connection, workload)
    fitting = [group for group in groups if gpus in (None, group.gpus or 0) and simulated in (None, group.simulated)]
    if latest := await _latest_rows(connection, fitting, 1):
        return max(latest, key=lambda row: (not row.simulated, row.started_at, row.submitted_at)).group
    return Group(workload=workload, gpus=gpus or None, simulated=bool(simulated))


async def baseline_history(connection: AsyncConnection, group: Group, limit: int) -> BaselineHistory:
    groups = await history.groups_of(connection, group.workload)
    recent = await history.counted_rows(connection, group, WINDOW)
    pinned = await history.pinned_row(connection, group)
    nothing = f"There is no baseline: no run of {group.workload} has a report."
    return BaselineHistory(
        **dict(group),
        baseline=baseline_of(recent, pinned),
        summary=describe_baseline(group, recent, pinned) if groups else nothing,
        history=[*await history.latest_rows(connection, group, limit)],
        pins=await history.latest_pins(connection, group, limit),
        groups=groups,
    )


async def runs_behind(connection: AsyncConnection, listed: BaselineHistory) -> list[HistoryRow]:
    """The older runs that the listed runs' baselines are made of, newest first."""
    if not (oldest := await history.find_row(connection, listed.history[-1].run_id)):
        return []
    behind = await history.counted_rows(connection, oldest.group, WINDOW, before=oldest)
    pinned = await history.pinned_row(connection, oldest.group)
    is_known = pinned and any(run.run_id == pinned.run_id for run in (*listed.history, *behind))
    return [*behind, pinned] if pinned and not is_known else behind


async def runs_at_each_size(connection: AsyncConnection, workload: str, simulated: bool) -> list[HistoryRow]:
    groups = [group for group in await history.groups_of(connection, workload) if group.simulated == simulated]
    return await _latest_rows(connection, groups, _RUNS_READ_PER_SIZE)


async def _latest_rows(connection: AsyncConnection, groups: Sequence[Group], limit: int) -> list[HistoryRow]:
    return [row for group in groups for row in await history.latest_rows(connection, group, limit)]
