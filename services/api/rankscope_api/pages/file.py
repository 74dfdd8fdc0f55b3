"""A place in one of a run's files."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rankscope_api.pages.site import Served, page
from rankscope_api.routes import NamedRun
from rankscope_api.viewer import Viewer
from rankscope_report.pages.excerpt import PAGE_LINES, excerpt_page

router = APIRouter()

LineNumber = Annotated[int | None, Query(ge=1, le=10**15)]


@router.get("/runs/{id}/file")
async def get_file_page(
    run: NamedRun, name: str, request: Request, site: Served, line: LineNumber = None, start: LineNumber = None
) -> HTMLResponse:
    viewer: Viewer = request.app.state.viewer
    first = start or max((line or 1) - PAGE_LINES // 2, 1)
    excerpt = await viewer.excerpt(run, name, line, first, first + PAGE_LINES - 1)
    return page(await asyncio.to_thread(excerpt_page, excerpt, run, site))
