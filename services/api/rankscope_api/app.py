"""Puts the routes together."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI

from rankscope_api import pages
from rankscope_api.auth import RequireToken
from rankscope_api.health import Check, health_router
from rankscope_api.problems import PROBLEM_RESPONSES, answer_with_problems
from rankscope_api.routes import baselines, catalog, corrections, docs, events, nodes, runs, uploads
from rankscope_api.service import ApiService


def health_app(checks: Sequence[Check]) -> FastAPI:
    """All that a role other than the API serves."""
    return _app(checks, openapi_url=None)


def api_app(service: ApiService, checks: Sequence[Check], token: str | None) -> FastAPI:
    app = _app(checks, openapi_url="/openapi.json")
    app.state.service = service
    for resource in (uploads, runs, corrections, baselines, nodes, catalog, events, docs):
        app.include_router(resource.router)
    for router in pages.ROUTERS:
        app.include_router(router, include_in_schema=False)
    if token:
        app.add_middleware(RequireToken, token=token)
    return app


def _app(checks: Sequence[Check], openapi_url: str | None) -> FastAPI:
    # FastAPI's two documentation pages load their scripts from other hosts.
    app = FastAPI(
        title="rankscope",
        version=version("rankscope"),
        openapi_url=openapi_url,
        docs_url=None,
        redoc_url=None,
        responses=PROBLEM_RESPONSES,
    )
    answer_with_problems(app)
    app.include_router(health_router(checks))
    return app
