"""The page of one run."""

import asyncio

from fastapi import APIRouter, Request, Response

from rankscope_api.pages.site import Served, page
from rankscope_api.routes import NamedRun, Service
from rankscope_report.pages.rendering import render, version_of
from rankscope_report.pages.run import run_page

router = APIRouter()


@router.get("/runs/{id}")
async def get_run_page(run: NamedRun, service: Service, site: Served, request: Request) -> Response:
    if request.headers.get("If-None-Match") == f'"{version_of(run)}"':  # from `live.js`
        return Response(status_code=304)
    if not run.revision:
        return page(render("run_without_report.html", site, run=run))
    return page(await asyncio.to_thread(run_page, await service.view(run), site))
