"""Signing in with one of the server's tokens, and out again."""

import re
import time
from urllib.parse import parse_qs, quote, unquote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from rankscope_api.browsers import uses_https
from rankscope_api.pages.site import page, site_of
from rankscope_api.problems import Problem
from rankscope_api.sessions import COOKIE, LIFETIME_S
from rankscope_api.tokens import Tokens
from rankscope_report.pages import policy
from rankscope_report.pages.rendering import render
from rankscope_report.pages.site import Site

router = APIRouter()

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
_MOST_FORM_BYTES = 16 << 10
# runs/4f2a/file?name=a.log, but nothing that starts at a host, or climbs out of a proxy's prefix
_OWN_PAGE = re.compile(r"(?!/|[^/?]*:|[^?]*(?<![^/])\.\.(?![^/?]))[^\\]*", re.DOTALL)


@router.get(SIGN_IN)
async def get_sign_in(request: Request, next: str = "") -> Response:
    tokens: Tokens | None = request.app.state.tokens
    if not tokens or await tokens.in_cookie(request):
        return _onwards(next)
    return _form(is_wrong=False)


@router.post(SIGN_IN)
async def sign_in(request: Request, next: str = "") -> Response:
    tokens: Tokens | None = request.app.state.tokens
    if not tokens:
        return _onwards(next)
    if not (token := await tokens.matching(request, await _offered_token(request))):
        return _form(is_wrong=True)
    return _with_cookie(_onwards(next), request, token.new_session(time.time()), LIFETIME_S)


@router.post(SIGN_OUT)
async def sign_out(request: Request) -> Response:
    return _with_cookie(_redirect(f".{SIGN_IN}"), request, "", 0)


def to_sign_in(request: Request) -> Response:
    path, query = request.scope["raw_path"].removeprefix(b"/"), request.scope["query_string"]
    wanted = (path + b"?" + query if query else path) if request.method == "GET" else b""
    address = site_of(request).root + SIGN_IN.removeprefix("/")
    return _redirect(f"{address}?{urlencode({'next': wanted}, safe='/')}" if wanted else address)


def _onwards(wanted: str) -> Response:
    path = unquote(wanted.partition("?")[0])
    return _redirect("./" + (quote(wanted, safe="%/?&=+,:") if _OWN_PAGE.fullmatch(path) else ""))


def _redirect(address: str) -> Response:
    return RedirectResponse(address, 303)


def _form(is_wrong: bool) -> Response:
    """A site with no addresses, since the style sheet too is behind the token."""
    document = render("sign_in.html", Site(), is_wrong=is_wrong, hours=LIFETIME_S // 3600)
    return page(document, 403 if is_wrong else 200, policy.SIGN_IN)


async def _offered_token(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MOST_FORM_BYTES:
            raise Problem(413, "that is too long to be the token")
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0].encode()


def _with_cookie(response: Response, request: Request, value: str, lifetime_s: int) -> Response:
    # With no path, the browser takes the folder of this address: the prefix, which the server does not know.
    # Lax, so that a link from a ticket or a chat opens at once.
    response.set_cookie(COOKIE, value, lifetime_s, path=None, secure=uses_https(request), httponly=True, samesite="lax")
    return response
