"""An address with a slash too many. Starlette's own redirect is absolute, and so leaves a proxy's prefix."""

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse

from rankscope_api.pages.site import Served
from rankscope_api.problems import Problem

router = APIRouter()


@router.api_route("/{path:text}/", methods=["GET", "POST", "PUT", "DELETE"])
async def without_the_slash(request: Request, site: Served) -> RedirectResponse:
    if b"//" in request.scope["raw_path"]:  # clients do not agree on how to climb out of that
        raise Problem(404, "there is no page at this address")
    path, query = request.scope["raw_path"].strip(b"/"), request.scope["query_string"]
    return RedirectResponse(site.root + (path + b"?" + query if query else path).decode("latin-1"))
