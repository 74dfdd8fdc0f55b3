"""Decides who gets in. As middleware it also covers routes that are added later, or do not exist."""

import time
from dataclasses import dataclass, field

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rankscope_api.browsers import asks_for, is_same_origin, wants_page
from rankscope_api.pages.errors import answer_to
from rankscope_api.pages.sign_in import SIGN_IN, to_sign_in
from rankscope_api.problems import Problem
from rankscope_api.sessions import Sessions

_OPEN_PATHS = ("/healthz", "/readyz", SIGN_IN)
_READING = ("GET", "HEAD", "OPTIONS")
_OTHER_SITE = (
    "a browser may change something only from rankscope's own pages; a proxy must pass on `Host` or `X-Forwarded-Host`"
)
_OTHER_NAME = (
    "with no token, this server answers only as localhost or by its address; "
    "to reach it by another name, as through a proxy, set RANKSCOPE_TOKEN or give --no-auth"
)


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    own_names: tuple[str, ...] | None = None  # beside localhost and an address; None if any name will do


def guard(app: FastAPI, access: Access) -> None:
    """Call it last, so that no other middleware sees a request that is refused."""
    app.state.sessions = Sessions(access.token) if access.token else None
    app.add_middleware(Gate, sessions=app.state.sessions, local_name=access.own_names[0] if access.own_names else None)


@dataclass(frozen=True)
class Gate:
    """With no `sessions` the server has no token, and only keeps other sites' pages from changing things."""

    app: ASGIApp
    sessions: Sessions | None
    local_name: str | None = None  # what it listens on, if being on loopback is all that guards it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Request(scope))
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        has_session, is_open = False, request.scope["path"] in _OPEN_PATHS
        if self.local_name and not is_open and not asks_for(request, self.local_name):
            return Problem(403, _OTHER_NAME).response()
        if self.sessions and not is_open:
            scheme, _, offered = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
            if self.sessions.is_token(offered) and scheme.lower() == b"bearer":
                return None
            has_session = self.sessions.is_among("; ".join(request.headers.getlist("cookie")), time.time())
            if not has_session:
                return to_sign_in(request) if wants_page(request) else _needs_token().response()
        request.state.is_signed_in = has_session
        same_origin = is_same_origin(request)
        if request.method in _READING or same_origin or (same_origin is None and not has_session):
            return None
        return answer_to(request, Problem(403, _OTHER_SITE))


def _needs_token() -> Problem:
    detail = "send the server's token as `Authorization: Bearer TOKEN`, or in a browser reload the page to sign in"
    return Problem(401, detail, headers={"WWW-Authenticate": "Bearer"})
