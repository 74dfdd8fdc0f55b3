"""Reading and deleting runs."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from rankscope_api.problems import Problem
from rankscope_api.routes import NamedRun, Service
from rankscope_api.service import ApiService
from rankscope_api.viewer import Viewer
from rankscope_report.pages import policy
from rankscope_report.pages.run import CONTEXT_LINES, run_page
from rankscope_report.pages.site import Site
from rankscope_schemas.events import RUN_ID_PATTERN
from rankscope_schemas.excerpt import Excerpt
from rankscope_schemas.report import Opinion, Report, Step, Verdict
from rankscope_schemas.runs import Run
from rankscope_store.runs import RunFilter, list_runs

router = APIRouter(prefix="/api/runs", tags=["runs"])

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
# A report quotes logs, which anyone could have written: whatever is in the Markdown, it runs nothing and loads nothing.
_INERT = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}


class RunWithReport(Report, Run):
    verdict: Verdict


class RunPage(BaseModel):
    items: list[Run]
    next: str | None = Field(description="The `cursor` for the next page, or null on the last.")


class PageQuery(RunFilter):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns about a query model that is built late

    limit: int = Field(default=50, ge=1, le=1000)
    cursor: str | None = Field(default=None, pattern=f"^[0-9]{{1,17}}-{RUN_ID_PATTERN}$")


class Playbook(BaseModel):
    playbook: list[Step]


class Council(BaseModel):
    council: list[Opinion]


async def in_full(run: Run, service: ApiService) -> RunWithReport | Run:
    return RunWithReport(**dict(run) | dict(await service.report(run))) if run.revision else run


@router.get("")
async def get_runs(query: Annotated[PageQuery, Query()], service: Service) -> RunPage:
    """The runs, newest first."""
    before = None
    if query.cursor:
        microseconds, _, run_id = query.cursor.partition("-")
        before = (_EPOCH + int(microseconds) * _MICROSECOND, run_id)
    async with service.database.reading() as connection:
        runs = await list_runs(connection, query, query.limit + 1, before)
    if len(runs) <= query.limit:
        return RunPage(items=runs, next=None)
    last = runs[-2]
    return RunPage(items=runs[:-1], next=f"{(last.submitted_at - _EPOCH) // _MICROSECOND}-{last.id}")


@router.get("/{id}")
async def get_run(run: NamedRun, service: Service) -> RunWithReport | Run:
    """A run, with the keys of its latest report once it has one."""
    return await in_full(run, service)


@router.get("/{id}/playbook")
async def get_playbook(run: NamedRun, service: Service) -> Playbook:
    """What to do next."""
    return Playbook(playbook=(await service.report(run)).playbook)


@router.get("/{id}/agents")
async def get_council(run: NamedRun, service: Service) -> Council:
    """What each of the six roles makes of the run."""
    return Council(council=(await service.report(run)).council)


@router.get(
    "/{id}/report", response_class=Response, responses={200: {"content": {"text/markdown": {}, "text/html": {}}}}
)
async def get_report(
    run: NamedRun, service: Service, request: Request, format: Literal["markdown", "html"] = "markdown"
) -> Response:
    """The incident report, with deltas where the run has a baseline. As HTML it is one file that loads nothing."""
    if format == "markdown":
        return Response(await service.incident_report(run), media_type="text/markdown", headers=_INERT)
    view = await service.view(run)
    excerpts = await _context_of(view.report.verdict, run, request.app.state.viewer)
    document = await asyncio.to_thread(run_page, replace(view, excerpts=excerpts), Site())
    return HTMLResponse(document, headers={"Content-Security-Policy": policy.single_file()})


async def _context_of(verdict: Verdict, run: Run, viewer: Viewer) -> dict[tuple[str, int], Excerpt]:
    found = {}
    for file, line in ((one.file, one.line) for one in verdict.evidence if one.line):
        with suppress(Problem):  # a file that cannot be had must not cost the report
            found[file, line] = await viewer.excerpt(
                run, file, line, max(line - CONTEXT_LINES, 1), line + CONTEXT_LINES
            )
    return found


@router.delete("/{id}", status_code=204)
async def delete_run(run: NamedRun, service: Service) -> None:
    """Removes a run, with its evidence and its events."""
    await service.delete(run.id)
