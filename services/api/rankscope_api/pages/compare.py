"""The page that compares runs."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from rankscope_api.pages.site import Served, page
from rankscope_api.problems import Problem
from rankscope_api.routes import Service
from rankscope_api.routes.baselines import ids_in
from rankscope_report.comparison import MOST_COMPARED
from rankscope_report.pages.compare import compare_page
from rankscope_store.columns import Key
from rankscope_store.runs import RunFilter, find_run, list_runs

router = APIRouter()

_MOST_CHOICES = 50


@router.get("/compare")
async def get_compare_page(
    service: Service, site: Served, runs: Annotated[list[str] | None, Query()] = None
) -> HTMLResponse:
    ids = list(dict.fromkeys(ids_in(runs or [])))
    if len(ids) > MOST_COMPARED:
        raise Problem(422, f"at most {MOST_COMPARED} runs can be compared, and the address names {len(ids):,}")
    async with service.database.reading() as connection:
        asked = [(run_id, await find_run(connection, Key.clean(run_id))) for run_id in ids]
        recent = await list_runs(connection, RunFilter(), _MOST_CHOICES)
    compared = [(run, await service.report(run)) for _, run in asked if run and run.revision]
    left_out = [(run_id, run) for run_id, run in asked if not (run and run.revision)]
    return page(await asyncio.to_thread(compare_page, compared, site, left_out, recent))
