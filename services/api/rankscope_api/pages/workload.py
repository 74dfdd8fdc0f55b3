"""The page of a workload."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from rankscope_api import baselines
from rankscope_api.pages.site import Served, page
from rankscope_api.problems import Problem
from rankscope_api.routes import Service
from rankscope_api.routes.baselines import HISTORY_LENGTH, Gpus, Simulated, Workload, get_scaling
from rankscope_report.pages.workload import MOST_RUNS, workload_page
from rankscope_schemas.scaling import Assumption
from rankscope_store.columns import Key

router = APIRouter()

Limit = Annotated[int, Query(ge=1, le=MOST_RUNS)]


@router.get("/workloads/{workload:text}")
async def get_workload_page(
    workload: Workload,
    service: Service,
    site: Served,
    gpus: Gpus = None,
    simulated: Simulated = None,
    assume: Assumption | None = None,
    limit: Limit = HISTORY_LENGTH,
) -> HTMLResponse:
    async with service.database.reading() as connection:
        group = await baselines.choose_group(connection, workload, gpus, simulated)
        history = await baselines.baseline_history(connection, group, limit + 1)
        is_cut = len(history.history) > limit
        history = history.model_copy(update={"history": history.history[:limit]})
        earlier = await baselines.runs_behind(connection, history) if is_cut else []
    if not history.groups:
        raise Problem(404, f"no run of the workload {workload} has a report")
    scaling = await get_scaling(workload, service, group.simulated, assume=assume)
    return page(await asyncio.to_thread(workload_page, history, scaling, site, earlier, is_cut))


@router.get("/workloads")
async def get_workload_page_by_query(
    name: Annotated[str, Query(max_length=Key.longest)],
    service: Service,
    site: Served,
    gpus: Gpus = None,
    simulated: Simulated = None,
    assume: Assumption | None = None,
    limit: Limit = HISTORY_LENGTH,
) -> HTMLResponse:
    """For the names `.` and `..`, which a browser takes out of a path however they are escaped."""
    return await get_workload_page(name, service, site, gpus, simulated, assume, limit)
