"""Puts the routes together."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI

from rankscope_api import pages
from rankscope_api.admission import Admission, Admitting
from rankscope_api.auth import Access, guard
from rankscope_api.health import Check, Health, health_router
from rankscope_api.metrics import Readings, metrics_router
from rankscope_api.outages import Watching
from rankscope_api.pages.errors import answer_to
from rankscope_api.problems import PROBLEM_RESPONSES, answer_with_problems
from rankscope_api.routes import baselines, catalog, corrections, dead_letters, diagnoses, events, nodes, runs, uploads
from rankscope_api.service import ApiService
from rankscope_api.viewer import Viewer
from rankscope_eventlog.spare import Spare


def health_app(checks: Sequence[Check], access: Access, readings: Readings = tuple) -> FastAPI:
    """All that a role other than the API serves."""
    app = _app(Health(checks), readings, openapi_url=None)
    answer_with_problems(app, lambda _, problem: problem.response())
    guard(app, access)
    return app


def api_app(
    service: ApiService,
    checks: Sequence[Check],
    access: Access,
    readings: Readings = tuple,
    max_pending: int | None = None,
    spare: Spare | None = None,
) -> FastAPI:
    health = Health(checks)
    app = _app(health, readings, openapi_url="/openapi.json")
    answer_with_problems(app, answer_to)
    app.state.service = service
    app.state.admission = Admission(service, max_pending, spare)
    app.state.viewer = Viewer(service)
    for resource in (uploads, runs, diagnoses, corrections, baselines, nodes, dead_letters, catalog, events):
        app.include_router(resource.router)
    for router in pages.ROUTERS:
        app.include_router(router, include_in_schema=False)
    app.add_middleware(Admitting, admission=app.state.admission)
    app.add_middleware(Watching, health=health)
    guard(app, access)
    return app


def _app(health: Health, readings: Readings, openapi_url: str | None) -> FastAPI:
    # FastAPI's two documentation pages load their scripts from other hosts.
    app = FastAPI(
        title="rankscope",
        version=version("rankscope"),
        openapi_url=openapi_url,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,  # `pages.slashes` does that
        responses=PROBLEM_RESPONSES,
    )
    app.include_router(health_router(health))
    app.include_router(metrics_router(health, readings))
    return app
