"""The pages of the fleet and of one node."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from rankscope_api import fleet
from rankscope_api.pages.site import Served, page
from rankscope_api.routes import Service
from rankscope_api.routes.nodes import get_node
from rankscope_report.pages.nodes import FleetQuery, node_page, nodes_page
from rankscope_store.runs import find_run

router = APIRouter()


@router.get("/nodes")
async def get_nodes_page(query: Annotated[FleetQuery, Query()], service: Service, site: Served) -> HTMLResponse:
    async with service.database.reading() as connection:
        view = await fleet.overview(connection, datetime.now(UTC), query)
    return page(nodes_page(view, query, site))


@router.get("/nodes/{name:text}")
async def get_node_page(name: str, service: Service, site: Served) -> HTMLResponse:
    node = await get_node(name, service)
    named = {blame.run_id for blame in node.blames} | {run.run_id for run in node.latest_runs}
    async with service.database.reading() as connection:
        runs = {run_id: run for run_id in named if (run := await find_run(connection, run_id))}
    return page(node_page(node, runs, site))
