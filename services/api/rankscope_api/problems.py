"""Every error as an RFC 9457 problem document."""

import errno
import logging
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from typing import Any, Literal, get_args

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import Counter
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rankscope_bundle.secrets import mask
from rankscope_eventlog.measures import REGISTRY

MEDIA_TYPE = "application/problem+json"
HOW_TO_SEND_JSON = "send JSON with the header `Content-Type: application/json`"  # which `curl -d` does not set
logger = logging.getLogger(__name__)

Reason = Literal["uploads", "pending", "waits", "streams", "pages", "evidence", "requests", "unavailable", "disk"]
_OVERLOAD, _STATUS_AND_PAUSE_S = (429, 5), {"unavailable": (503, 5), "disk": (507, 60)}
_REFUSALS = Counter("rankscope_refusals", "Requests that were told to come back.", ["reason"], registry=REGISTRY)
for _reason in get_args(Reason):
    _REFUSALS.labels(_reason)


class ProblemDocument(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    id: str | None = Field(default=None, description="The run, where the request made or named one.")


# For OpenAPI. A `4XX` entry also stops FastAPI from describing a validation error that we never send.
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    statuses: {"description": description, "content": {MEDIA_TYPE: {"schema": ProblemDocument.model_json_schema()}}}
    for statuses, description in (("4XX", "The request is at fault"), ("5XX", "The server is in trouble"))
}


class Problem(Exception):
    def __init__(self, status: int, detail: str, id: str | None = None, headers: Mapping[str, str] | None = None):
        detail = detail.encode(errors="backslashreplace").decode()  # it may quote a lone surrogate from JSON
        super().__init__(detail)
        self.document = ProblemDocument(title=HTTPStatus(status).phrase, status=status, detail=detail, id=id)
        self.headers = headers

    def response(self) -> JSONResponse:
        content = self.document.model_dump(exclude_none=True)
        return JSONResponse(content, self.document.status, self.headers, MEDIA_TYPE)


def come_back(reason: Reason, detail: str, id: str | None = None, headers: Mapping[str, str] | None = None) -> Problem:
    """Nothing is wrong with the request, and it may work later."""
    _REFUSALS.labels(reason).inc()
    status, pause_s = _STATUS_AND_PAUSE_S.get(reason, _OVERLOAD)
    return Problem(status, detail, id, {"Retry-After": str(pause_s), **(headers or {})})


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def words_for(error: OSError) -> str:
    return mask(error.strerror or str(error) or "timed out")


def outage(request: Request, error: OSError) -> Problem:
    """An upload may be in the log by now. Its caller is told the key that makes a repetition safe."""
    logger.warning("%s %s: %s", request.method, request.url.path, words_for(error))
    reason: Reason = "disk" if is_disk_full(error) else "unavailable"
    detail = f"the server's disk is full: {words_for(error)}" if reason == "disk" else words_for(error)
    if not (key := getattr(request.state, "idempotency_key", None)):
        return come_back(reason, detail)
    detail += "; the upload may have been taken, so repeat it with this answer's Idempotency-Key"
    return come_back(reason, detail, request.state.run_id, {"Idempotency-Key": key})


def invalid(errors: Iterable[Mapping[str, Any]]) -> Problem:
    """From pydantic's list of errors."""
    reasons = ((".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")) for error in errors)
    details = (f"{where or 'body'}: {reason}" for where, reason in reasons)
    return Problem(422, "; ".join(details))


def answer_with_problems(app: FastAPI, answer_to: Callable[[Request, Problem], Response]) -> None:
    async def answer(request: Request, error: Exception) -> Response:
        return answer_to(request, _as_problem(request, error))

    # Starlette logs what reaches the handler for `Exception`, and nothing else.
    for kind in (Problem, HTTPException, RequestValidationError, ClientDisconnect, OSError, Exception):
        app.add_exception_handler(kind, answer)


def _as_problem(request: Request, error: Exception) -> Problem:
    match error:
        case Problem():
            problem = error
        case HTTPException():
            detail = f"{request.method} {request.url.path}: {error.detail}"
            problem = Problem(error.status_code, detail, headers=error.headers)
        case RequestValidationError() if isinstance(error.body, bytes):
            problem = Problem(422, f"body: {HOW_TO_SEND_JSON}")
        case RequestValidationError():
            problem = invalid(error.errors())
        case ClientDisconnect():
            problem = Problem(400, "the request was cut short")
        case OSError():
            problem = outage(request, error)
        case _:
            problem = Problem(500, "internal error; the server's log has the details")
    return problem
