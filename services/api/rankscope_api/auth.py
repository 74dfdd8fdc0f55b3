"""Decides who gets in. As middleware it also covers routes that are added later, or do not exist."""

from dataclasses import dataclass, field

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rankscope_api.browsers import asks_for, is_same_origin, keeping_private, opens_a_tab, wants_page
from rankscope_api.openapi import declare_token
from rankscope_api.pages.errors import answer_to
from rankscope_api.pages.sign_in import SIGN_IN, SIGN_OUT, to_sign_in
from rankscope_api.problems import Problem
from rankscope_api.sessions import Token
from rankscope_api.tokens import Tokens

_HEALTH = ("/healthz", "/readyz")
_READING = ("GET", "HEAD", "OPTIONS")
_NO_TOKEN = "send the server's token as `Authorization: Bearer TOKEN`, or in a browser sign in at its home page"
_READ_ONLY = "this token is read-only: a change needs the server's RANKSCOPE_TOKEN"
_OTHER_SITE = (
    "another site's page may only link to rankscope; a proxy must pass on `Host` or `X-Forwarded-Host`, with its port"
)
_OTHER_NAME = (
    "this server does not answer to the name in `Host`, which another site may have pointed at it; "
    "if the name is yours, as a proxy's is, start the server with --allow-host NAME"
)


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    own_names: tuple[str, ...] | None = None  # beside localhost and an address; None if any name will do


def guard(app: FastAPI, access: Access) -> None:
    """Call it last, so that no other middleware sees a request that is refused."""
    # The read-only one first: should the two be the same, it gives the less.
    given = (access.read_token, True), (access.token, False)
    known = [Token(secret, is_read_only) for secret, is_read_only in given if secret]
    app.state.tokens = Tokens(known) if known else None
    app.add_middleware(Gate, tokens=app.state.tokens, own_names=access.own_names)
    declare_token(app, _HEALTH)


@dataclass(frozen=True)
class Gate:
    """With no `tokens`, it only keeps other sites' pages out."""

    app: ASGIApp
    tokens: Tokens | None
    own_names: tuple[str, ...] | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = scope["type"] == "lifespan" or scope["path"] in _HEALTH
        refusal = None if is_open else await self._refusal(Request(scope))
        await (refusal or self.app)(scope, receive, keeping_private(send))

    async def _refusal(self, request: Request) -> Response | None:
        if self.own_names is not None and not asks_for(request, self.own_names):
            return Problem(403, _OTHER_NAME).response()
        path, is_reading, same_origin = request.scope["path"], request.method in _READING, is_same_origin(request)
        # Even with a token, which a proxy may add to whatever a browser sends.
        if same_origin is False and not (is_reading and opens_a_tab(request)):
            return answer_to(request, Problem(403, _OTHER_SITE))
        if not self.tokens or path == SIGN_IN:
            return None
        bearer = await self.tokens.in_header(request)
        if not (token := bearer or await self.tokens.in_cookie(request)):
            needs_token = Problem(401, _NO_TOKEN, headers={"WWW-Authenticate": "Bearer"})
            return to_sign_in(request) if wants_page(request) else needs_token.response()
        request.state.is_signed_in, request.state.is_read_only = not bearer, token.is_read_only
        if is_reading:
            return None
        if not bearer and not same_origin:  # a cookie goes with any request, so this one must say where it is from
            return answer_to(request, Problem(403, _OTHER_SITE))
        return answer_to(request, Problem(403, _READ_ONLY)) if token.is_read_only and path != SIGN_OUT else None
