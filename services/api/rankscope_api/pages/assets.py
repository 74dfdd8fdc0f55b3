"""The style sheet and the scripts."""

import gzip
from functools import cache

from fastapi import APIRouter, Request, Response

from rankscope_api.problems import Problem
from rankscope_report.pages.assets import MEDIA_TYPES, asset

router = APIRouter()

# A page names the version that it wants.
_HEADERS = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"}


@router.get("/static/{name}")
def get_asset(name: str, request: Request) -> Response:
    if name not in MEDIA_TYPES:
        raise Problem(404, f"there is no file {name}")
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return Response(
            _compressed(name), headers=_HEADERS | {"Content-Encoding": "gzip"}, media_type=MEDIA_TYPES[name]
        )
    return Response(asset(name).text, headers=_HEADERS, media_type=MEDIA_TYPES[name])


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(asset(name).text.encode(), compresslevel=4)
