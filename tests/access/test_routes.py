"""Who may use each route. These walk the route table, so a new route is covered with no new test."""

import re
import socket
from itertools import takewhile

import httpx
import pytest

from rankscope.server.settings import Settings
from rankscope_api.app import api_app
from rankscope_api.auth import Access
from tests.access.callers import OWN_PAGE, READ_TOKEN, TOKEN, bearer, route_table, session
from tests.server.calls import Api, problem
from tests.viewing import BROWSER

OPEN = ("/healthz", "/readyz", "/sign-in")
OTHER_SITES = (
    {"Origin": "null"},
    {"Origin": "http://127.0.0.1:1"},
    {"Sec-Fetch-Site": "same-site"},
    {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "iframe"},
)


@pytest.fixture
def routes(runs):
    """Each method and address that is not open, naming things that exist."""
    failed, healthy = runs
    special = {
        "/runs/{id}/file": f"/runs/{failed}/file?name=node07/dmesg.txt",
        "/api/compare": f"/api/compare?runs={failed},{healthy}",
        "/workloads": "/workloads?name=w",
        "/static/{name}": "/static/rankscope.css",
        "/{path}/": "/nodes/",
    }
    values = {"id": healthy, "workload": "w", "name": "node07"}
    return [
        (method, special.get(path) or re.sub("{(.*?)}", lambda found: values.get(found[1], "1"), path))
        for method, path in route_table()
        if path not in OPEN
    ]


def head_of(client, method, path, **headers):
    """The event stream never ends."""
    with client.stream(method, path, headers=headers) as response:
        if "event-stream" not in response.headers.get("content-type", ""):
            response.read()
        return response


def test_the_walk_finds_every_kind_of_route():
    paths = {path for _, path in route_table()}
    assert {"/runs/{id}/file", "/static/{name}", "/api/events", "/docs", "/openapi.json", "/metrics", *OPEN} < paths


def test_every_route_but_health_and_signing_in_is_closed(stranger, routes):
    assert all(stranger.get(path).status_code == 200 for path in OPEN)
    for method, path in [*routes, ("GET", "/nowhere")]:
        assert problem(head_of(stranger, method, path), 401)
        assert {head_of(stranger, other, path).status_code for other in ("HEAD", "OPTIONS")} == {401}
        in_browser = head_of(stranger, method, path, **BROWSER)
        if path.startswith(("/api/", "/static/", "/openapi.json", "/metrics")):
            assert problem(in_browser, 401)
        else:
            assert in_browser.next_request.url.path == "/sign-in"


def test_only_the_whole_token_as_a_bearer_will_do(stranger):
    token = TOKEN.encode()
    for wrong in (b"Bearer " + token[:-1], b"Bearer " + token + b"2", b"Basic " + token, token, b"Bearer"):
        assert "Bearer" in problem(stranger.get("/api/runs", headers={"Authorization": wrong}), 401)
    assert problem(stranger.get("/api/runs", params={"token": TOKEN, "access_token": TOKEN}), 401)
    assert stranger.get("/api/runs", headers={"Authorization": b"bearer " + token}).is_success


@pytest.mark.parametrize(
    "target",
    [
        *("//api/runs", "/api%2fruns", "/%61pi/runs", "/healthz/../api/runs", "/healthz/%2e%2e/api/runs", "/healthz/"),
        *("/sign-in/../api/runs", "/sign-in%2f..%2fapi/runs", "/healthz%0a", "/healthz%00", "/healthz;/api/runs"),
        *(
            "/api/runs?/healthz",
            "/api/runs#/healthz",
            "/api/nodes/healthz",
            "/healthz%3f/../api/runs",
            "{url}/api/runs",
        ),
    ],
)
def test_no_spelling_of_a_path_gets_past(guarded, target):
    """On a bare socket, since a client would tidy the path. A router might also take the path from `Host`."""
    address = guarded.url.removeprefix("http://")
    host, port = address.split(":")
    for named in (address, f"{address}/healthz?"):
        with socket.create_connection((host, int(port))) as connection, connection.makefile("rb") as answer:
            connection.sendall(f"GET {target.format(url=guarded.url)} HTTP/1.1\r\nHost: {named}\r\n\r\n".encode())
            assert answer.readline().split()[1] in (b"400", b"401")


@pytest.mark.parametrize("credentials", [bearer, session])
def test_the_read_only_token_reads_everything_and_changes_nothing(credentials, stranger, owner, routes):
    def events_and_marker():
        """Every change is an event. The marker is a new run, whose first event ends the list."""
        marker = owner.upload({"a.txt": b"a"}).json()["id"]
        with owner.following(**{"Last-Event-ID": "0"}) as stream:
            events = (message["data"] for message in stream)
            return list(takewhile(lambda event: event["data"].get("run_id") != marker, events)), marker

    before, marker = events_and_marker()
    for method, path in routes:
        response = head_of(stranger, method, path, **credentials(READ_TOKEN), **OWN_PAGE)
        if method == "GET":
            assert response.status_code in (200, 307), (path, response.text)
        elif path != "/sign-out":
            assert "read-only" in problem(response, 403)
    after, _ = events_and_marker()
    assert {event["data"].get("run_id") for event in after[len(before) :]} == {marker}


def test_a_readers_pages_offer_no_change(reader, owner, routes):
    changes = re.compile(r'(?:action|data-(?!events)[\w-]+)="[./]*api/|data-choose="chosen')
    pages = [path for method, path in routes if method == "GET" and not path.startswith(("/api/", "/static/"))]
    assert len([path for path in pages if changes.search(owner.get(path).text)]) >= 2  # uploading and pinning
    assert [path for path in pages if changes.search(reader.get(path).text)] == []


def test_another_site_gets_nothing_of_any_route_but_a_link(stranger, routes, server_url):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
    with Api(server_url) as tokenless:
        for client, credentials in ((stranger, session(TOKEN)), (stranger, bearer(TOKEN)), (tokenless, {})):
            for method, path in [*routes, ("POST", "/sign-in")]:
                for origin in OTHER_SITES if method == "GET" else (*OTHER_SITES, link):
                    assert "another site" in problem(head_of(client, method, path, **credentials, **origin), 403)
            assert client.get("/", headers=credentials | link).is_success
    assert problem(stranger.delete("/api/runs/unknown", headers=session(TOKEN)), 403)  # it does not say where from


def test_no_answer_is_cached_or_framed(owner, stranger, routes):
    for client in (owner, stranger):
        for path in ["/sign-in", *(path for method, path in routes if method == "GET")]:
            headers = head_of(client, "GET", path).headers
            assert headers["cache-control"] == "no-store" or path.startswith("/static/"), path
            assert (headers["x-frame-options"], headers["x-content-type-options"]) == ("DENY", "nosniff")
            assert "access-control-allow-origin" not in headers


def test_with_no_token_a_sites_own_pages_and_scripts_get_in(server_url):
    with Api(server_url) as api:
        behind_proxy = {"Origin": "https://scope.example", "X-Forwarded-Host": "scope.example"}
        for own in ({}, {"Origin": server_url}, OWN_PAGE, behind_proxy):
            assert problem(api.delete("/api/runs/unknown", headers=own), 404)
        portless = {"Origin": "http://scope.example:8080", "X-Forwarded-Host": "scope.example"}  # nginx's $host
        assert "with its port" in problem(api.delete("/api/runs/unknown", headers=portless), 403)
        assert "Sign out" not in api.get("/docs").text


def test_with_no_token_a_name_that_another_site_points_here_is_refused(server_url, owner):
    with Api(server_url) as local:
        for own in ("localhost:9000", "LOCALHOST", "scope.localhost", "[::1]:8000", "127.0.0.1"):
            assert local.get("/api/runs", headers={"Host": own}).is_success
        for other in ("other.example:8000", "127.0.0.1.other.example", "localhost.other.example", "notlocalhost"):
            headers = {"Host": other, "X-Forwarded-Host": "localhost"} | OWN_PAGE
            for path in ("/", "/api/runs", "/sign-in", "/metrics"):
                assert "--allow-host" in problem(local.get(path, headers=headers), 403)
            assert local.get("/healthz", headers=headers).is_success
    assert owner.get("/api/runs", headers={"Host": "scope.example"}).is_success


@pytest.mark.anyio
async def test_as_under_compose_only_the_allowed_names_are_answered():
    settings = Settings(host="0.0.0.0", no_auth=True, allowed_hosts=("api", "Scope.Example:8443"))
    app = api_app(None, [], Access(own_names=settings.own_names))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        for own in ("api:8000", "api.", "scope.example", "localhost:8000", "172.18.0.2:8000"):
            assert (await client.get(f"http://{own}/api/causes")).is_success
        for other in ("rebound.example:8000", "api.rebound.example", "xapi"):
            assert problem(await client.get(f"http://{other}/api/causes"), 403)


def test_openapi_says_which_routes_need_the_token(owner):
    document = owner.get("/openapi.json").json()
    [(name, scheme)] = document["components"]["securitySchemes"].items()
    assert (scheme["type"], scheme["scheme"]) == ("http", "bearer")
    for path, operations in document["paths"].items():
        for operation in operations.values():
            assert operation.get("security", document["security"]) == ([] if path in OPEN else [{name: []}])
