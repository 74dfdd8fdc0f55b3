"""What a request's headers tell of the browser that sent it."""

import re

from starlette.requests import Request

_NO_PAGES = ("api", "static", "openapi.json", "healthz", "readyz")
# 127.0.0.1, [::1] or localhost: no other site's DNS answers for these
_FIXED_HOST = re.compile(r"[0-9.]*|\[[0-9a-f:.]+\]|(?:[\w.-]+\.)?localhost\.?")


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


def asks_for(request: Request, own_name: str) -> bool:
    """A site can point its own name at this machine, and its pages then send any header but another `Host`."""
    host = re.sub(r":[0-9]*$", "", request.headers.get("host", "").lower())
    return host == own_name.lower() or bool(_FIXED_HOST.fullmatch(host))


def uses_https(request: Request) -> bool:
    """The server speaks plain HTTP, so a proxy or the browser has to tell."""
    told = request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", ""), request.scope["scheme"]
    return any(value.lower().startswith("https") for value in told)
