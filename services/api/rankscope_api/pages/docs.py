"""The OpenAPI routes as a page. FastAPI's own pages load their scripts from other hosts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rankscope_api.pages.site import Served, page
from rankscope_report.pages.rendering import render

router = APIRouter()


@router.get("/docs")
async def get_docs(request: Request, site: Served) -> HTMLResponse:
    groups = defaultdict(list)
    for path, operations in request.app.openapi()["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}", _one_line(operation), list(_inputs(operation))
            groups[operation.get("tags", ["other"])[0]].append(route)
    return page(render("api_docs.html", site, groups=groups))


def _inputs(operation: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    for parameter in operation.get("parameters", []):
        yield parameter["name"], parameter["in"], _one_line(parameter)
    for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
        for name, schema in body["schema"].get("properties", {}).items():
            yield name, media_type.rpartition("/")[2], _one_line(schema)


def _one_line(described: Mapping[str, Any]) -> str:
    return " ".join(described.get("description", "").split())
