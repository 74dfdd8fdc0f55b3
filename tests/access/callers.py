"""The tokens of the tests' server, and the routes that it has."""

import time
from functools import cache

from rankscope_api.app import api_app
from rankscope_api.auth import Access
from rankscope_api.sessions import COOKIE, Token

TOKEN, READ_TOKEN = "s3cret &+é", "only-l00king"
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


def bearer(token):
    return {"Authorization": f"Bearer {token}".encode()}


@cache
def session(token):
    return {"Cookie": f"{COOKIE}={Token(token).new_session(time.time())}"}


@cache
def route_table():
    """Each method and path, as in `("GET", "/api/runs/{id}")`."""

    def walk(router):
        for route in router.routes:
            if inner := getattr(route, "original_router", None):
                yield from walk(inner)
            else:
                yield from ((method, route.path_format) for method in route.methods - {"HEAD"})

    return sorted(set(walk(api_app(None, [], Access(TOKEN)))))
