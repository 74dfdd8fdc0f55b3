"""Puts the routes together."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI

from rankscope_api import pages
from rankscope_api.auth import Access, guard
from rankscope_api.health import Check, health_router
from rankscope_api.pages.errors import answer_to
from rankscope_api.problems import PROBLEM_RESPONSES, answer_with_problems
from rankscope_api.routes import baselines, catalog, corrections, dead_letters, diagnoses, events, nodes, runs, uploads
from rankscope_api.service import ApiService
from rankscope_api.viewer import Viewer


def health_app(checks: Sequence[Check]) -> FastAPI:
    """All that a role other than the API serves."""
    app = _app(checks, openapi_url=None)
    answer_with_problems(app, lambda _, problem: problem.response())
    return app


def api_app(service: ApiService, checks: Sequence[Check], access: Access) -> FastAPI:
    app = _app(checks, openapi_url="/openapi.json")
    answer_with_problems(app, answer_to)
    app.state.service = service
    app.state.viewer = Viewer(service)
    for resource in (uploads, runs, diagnoses, corrections, baselines, nodes, dead_letters, catalog, events):
        app.include_router(resource.router)
    for router in pages.ROUTERS:
        app.include_router(router, include_in_schema=False)
    guard(app, access)
    return app


def _app(checks: Sequence[Check], openapi_url: str | None) -> FastAPI:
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
    app.include_router(health_router(checks))
    return app
