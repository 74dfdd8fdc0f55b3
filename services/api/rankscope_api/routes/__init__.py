"""The routes, a file for each resource, and the parameters that they share."""

import re
from typing import Annotated

from fastapi import Depends, Header, Request
from starlette.convertors import PathConvertor, register_url_convertor

from rankscope_api.service import ApiService, no_such_run
from rankscope_schemas.events import RUN_ID_PATTERN
from rankscope_schemas.runs import Run


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # Starlette's own `path` stops at a line break


register_url_convertor("text", _AnyText())

IdempotencyKey = Annotated[str | None, Header(max_length=255, description="Makes it safe to repeat the request.")]


async def _service(request: Request) -> ApiService:
    service: ApiService = request.app.state.service
    return service


Service = Annotated[ApiService, Depends(_service)]


async def named_run(id: str, service: Service) -> Run:
    if not re.fullmatch(RUN_ID_PATTERN, id):
        raise no_such_run(id)
    return await service.run(id)


NamedRun = Annotated[Run, Depends(named_run)]
