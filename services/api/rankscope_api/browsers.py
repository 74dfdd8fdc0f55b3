"""What a request's headers tell of the browser that sent it."""

from starlette.requests import Request

_NO_PAGES = ("api", "static", "openapi.json", "healthz", "readyz")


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


def uses_https(request: Request) -> bool:
    """The server speaks plain HTTP, so a proxy or the browser has to tell."""
    told = request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", ""), request.scope["scheme"]
    return any(value.lower().startswith("https") for value in told)
