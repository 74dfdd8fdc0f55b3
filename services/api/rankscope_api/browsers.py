"""What a request's headers tell of the browser that sent it, and what a browser is told of every answer."""

import re
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import Message, Send

_NO_PAGES = ("api", "static", "openapi.json", "healthz", "readyz", "metrics")
# 127.0.0.1, [::1] or localhost: no other site's DNS answers for these
_FIXED_HOST = re.compile(r"[0-9.]*|\[[0-9a-f:.]+\]|(?:[\w.-]+\.)?localhost")
_PRIVATE = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def wants_page(request: Request) -> bool:
    is_page = request.scope["path"].removeprefix("/").partition("/")[0] not in _NO_PAGES
    return is_page and "text/html" in request.headers.get("accept", "")


def is_same_origin(request: Request) -> bool | None:
    """None if the request does not say where it comes from, as one from curl does not."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    # Over plain HTTP, a browser sends that header only to its own machine.
    if (origin := headers.get("origin")) is None:
        return None
    hosts = headers.get("host", ""), headers.get("x-forwarded-host", "").partition(",")[0].strip()
    return origin.lower() in [f"{scheme}://{host.lower()}" for scheme in ("http", "https") for host in hosts if host]


def opens_a_tab(request: Request) -> bool:
    """As a link does, in plain sight; unlike a frame, an image or a script's request."""
    return request.headers.get("sec-fetch-dest") == "document"


def asks_for(request: Request, own_names: Iterable[str]) -> bool:
    """A site can point its own name at this machine, and its pages then send any header but another `Host`."""
    host = _bare(request.headers.get("host", ""))
    return host in map(_bare, own_names) or bool(_FIXED_HOST.fullmatch(host))


def _bare(host: str) -> str:
    return re.sub(r":[0-9]*$", "", host.lower()).removesuffix(".")


def uses_https(request: Request) -> bool:
    """The server speaks plain HTTP, so a proxy or the browser has to tell."""
    told = request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", ""), request.scope["scheme"]
    return any(value.lower().startswith("https") for value in told)


def keeping_private(send: Send) -> Send:
    """No answer is cached, framed or embedded, unless its route sets that header itself."""

    async def send_privately(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _PRIVATE.items():
                headers.setdefault(name, value)
        await send(message)

    return send_privately
