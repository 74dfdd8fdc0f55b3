"""The evidence viewer, signing in, and the pages of errors, on a server with a token."""

import asyncio
import io
import re
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from rankscope_api.app import api_app
from rankscope_api.auth import Access
from rankscope_api.sessions import COOKIE, LIFETIME_S, Sessions
from rankscope_schemas.events import FEED_FILE
from tests.server.calls import BROKEN, CHATTER, JOB, Api, problem
from tests.servers import Rankscope, eventually
from tests.viewing import BROWSER, assert_every_quote_opens, look, marked_line

pytest_plugins = ["tests.browser"]

TOKEN = "s3cret &+é"
MARKUP = "<img src=x onerror=alert(1)>"
XID = "[  412.118305] NVRM: Xid (PCI:0000:3b:00): 79, pid=4411, GPU has fallen off the bus."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Rankscope(tmp_path_factory.mktemp("guarded"), token=TOKEN) as started:
        yield started.ready()


@pytest.fixture
def api(server):
    with Api(server.url, headers={"Authorization": f"Bearer {TOKEN}".encode()}) as client:
        yield client


@pytest.fixture
def stranger(server):
    with Api(server.url) as client:
        yield client


@pytest.fixture
def prefixed(server):
    """The server behind a proxy, under /gpu/scope."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix("/gpu/scope") if self.path.startswith("/gpu/scope/") else "/outside"
            if path.startswith("/api/events"):
                self.connection.recv(1)  # a stream with no news, until the browser leaves
                return
            request = httpx.Request(self.command, server.url + path, headers=self.headers.items(), content=body)
            answer = transport.handle_request(request)
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.multi_items():
                self.send_header(name, value)
            with suppress(ConnectionError):
                content = b"".join(answer.iter_raw())
                self.end_headers()
                self.wfile.write(content)

        do_POST = do_DELETE = do_GET

    with httpx.HTTPTransport() as transport, ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{proxy.server_port}/gpu/scope"
        proxy.shutdown()


def test_sign_in_open_a_line_page_through_and_sign_out_behind_a_prefix(api, prefixed, page):
    lines = [f"{MARKUP} line {number}" for number in range(1, 1001)]
    lines[498:500] = ["export HF_TOKEN=abc123", XID]
    name = f"node07/{MARKUP} &#?.log"
    run_id = api.diagnosed({name: "\n".join(lines).encode()}, name=MARKUP)["id"]

    page.goto(f"{prefixed}/runs/{run_id}#evidence")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not this server's token.")
    assert "403" in eventually(lambda: page.complaints).pop()
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{prefixed}/runs/{run_id}#evidence")
    (cookie,) = page.context.cookies()
    assert (cookie["path"], cookie["httpOnly"], cookie["sameSite"]) == ("/gpu/scope", True, "Lax")

    page.locator("#evidence").get_by_role("link", name=f"{name}:500").first.click()
    marked, rows = page.locator(".excerpt [aria-current]"), page.locator(".excerpt code")
    expect(marked).to_have_text(f"500{XID}")
    expect(marked).to_be_in_viewport()
    expect(page.get_by_role("heading")).to_have_text(name)
    expect(page.locator("#L499")).to_contain_text("HF_TOKEN=<masked>")
    for button, first in (("Later", 600), ("Earlier", 400), ("End", 801), ("Start", 1)):
        page.get_by_role("link", name=button, exact=True).click()
        expect(rows.first).to_have_text(lines[first - 1])
    page.get_by_label("Go to line").fill("777")
    page.keyboard.press("Enter")
    expect(marked).to_have_text(f"777{lines[776]}")
    expect(marked).to_be_in_viewport()

    page.get_by_role("link", name=MARKUP).click()
    page.locator("#files").get_by_role("link", name=name).click()
    expect(rows.first).to_have_text(lines[0])

    page.evaluate("address => rankscope.send('DELETE', address)", f"{prefixed}/api/runs/{run_id}")
    page.reload()
    expect(page.get_by_role("main")).to_contain_text(f"There is no run {run_id}")
    assert "404" in eventually(lambda: page.complaints).pop()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert not page.context.cookies()


def test_a_signed_in_browser_follows_the_stream_and_uploads(server, page):
    page.goto(server.url)
    page.get_by_label("Token").fill(TOKEN)
    with page.expect_response("**/api/events?*") as stream:
        page.keyboard.press("Enter")
    assert stream.value.ok
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").click()
    chooser.value.set_files({"name": "dmesg.txt", "mimeType": "text/plain", "buffer": XID.encode()})
    page.get_by_role("button", name="Diagnose", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("A GPU stopped answering")


def test_lines_open_in_every_upload_and_in_a_feeds_latest(api):
    def fed(blank_lines):
        return {name: b"\n" * blank_lines + content for name, content in JOB.items()} | {FEED_FILE: b"feed"}

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in JOB.items():
            archive.writestr(name, b"from the archive\n" + content)
    run = api.diagnosed(fed(1))
    for files in ({"all.zip": packed.getvalue()}, fed(7)):
        assert_every_quote_opens(api, run)
        run = api.diagnosed(files, to=run["id"])
    assert_every_quote_opens(api, run)
    name = next(iter(JOB))
    assert marked_line(look(api, run["id"], f"{name} (2)", 1)) == "from the archive"
    assert look(api, run["id"], FEED_FILE).status_code == 404


def test_a_simulations_files_are_written_again(api):
    assert_every_quote_opens(api, api.simulated("gpu_lost"))


def test_what_cannot_be_shown_is_said(api):
    run_id = api.diagnosed(CHATTER | {"model.bin": b"\x7fELF" + bytes(99)})["id"]
    assert "This is a binary file" in look(api, run_id, "model.bin").text
    assert "There is no line 2: the file ends at line 1." in look(api, run_id, "notes.txt", 2).text
    for name, line, status, words in (
        ("../tables.db", 1, 404, "has no file ../tables.db"),
        ("notes.txt", "x", 422, "valid integer"),
    ):
        response = look(api, run_id, name, line)
        assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
        assert words in response.text
        assert "script-src 'self';" in response.headers["content-security-policy"]
    assert "There is no page at this address" in api.get("/no/page", headers=BROWSER).text
    assert problem(api.get("/api/runs/unknown", headers=BROWSER), 404)
    failed = look(api, api.upload(BROKEN).json()["id"], "logs.tgz")
    assert (failed.status_code, "Back to the run" in failed.text) == (409, True)


def test_an_outage_is_a_page_that_offers_another_try():
    class Unreachable:
        async def run(self, _run_id):
            raise ConnectionError("the database does not answer")

    async def get():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(api_app(Unreachable(), [], Access()))) as client:
            return await client.get("http://127.0.0.1/runs/1", headers=BROWSER)

    with ThreadPoolExecutor() as apart_from_playwrights_loop:
        response = apart_from_playwrights_loop.submit(asyncio.run, get()).result()
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    assert "The database does not answer" in response.text and "Try again" in response.text


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="looks at the server's open files")
def test_nothing_is_kept_of_a_deleted_run(api, server):
    def nameless_files():
        found = set()
        for descriptor in Path(f"/proc/{server.child.pid}/fd").iterdir():
            with suppress(OSError):
                found.add(str(descriptor.readlink()))
        return {target for target in found if target.endswith("(deleted)")}

    run_id, before = api.diagnosed(CHATTER)["id"], nameless_files()
    assert marked_line(look(api, run_id, "notes.txt", 1)) == "Lunch is at noon."
    kept = nameless_files() - before
    assert kept
    api.delete(f"/api/runs/{run_id}")
    assert look(api, run_id, "notes.txt", 1).status_code == 404
    eventually(lambda: not kept & nameless_files())


def routes_of(router):
    for route in router.routes:
        if inner := getattr(route, "original_router", None):
            yield from routes_of(inner)
        else:
            yield from ((method, re.sub("{.*?}", "x", route.path)) for method in route.methods - {"HEAD"})


def test_every_route_but_health_and_signing_in_is_closed(stranger):
    routes = set(routes_of(api_app(None, [], Access(TOKEN))))
    assert {("GET", "/runs/x/file"), ("GET", "/static/x"), ("DELETE", "/api/runs/x"), ("GET", "/docs")} < routes
    session = {"Cookie": f"{COOKIE}={Sessions(TOKEN).begin(time.time())}"}
    for method, path in routes:
        if path in ("/healthz", "/readyz", "/sign-in"):
            assert stranger.get(path).status_code == 200
            continue
        assert problem(stranger.request(method, path), 401)
        in_browser = stranger.request(method, path, headers=BROWSER)
        if path.startswith(("/api/", "/static/", "/openapi.json")):
            assert problem(in_browser, 401)
        else:
            assert in_browser.next_request.url.path == "/sign-in"
        if method != "GET":
            for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
                assert problem(stranger.request(method, path, headers=session | origin), 403)


def test_a_session_expires_and_holds_only_for_its_token(stranger):
    now = time.time()
    good = Sessions(TOKEN).begin(now)
    assert TOKEN not in good
    with stranger.following(Cookie=f"{COOKIE}=1.x; {COOKIE}={good}"):
        pass
    for bad in (Sessions(TOKEN).begin(now - LIFETIME_S - 1), Sessions("other").begin(now), f"9{good}", "s3cret"):
        assert problem(stranger.get("/api/runs", headers={"Cookie": f"{COOKIE}={bad}"}), 401)


def test_signing_in_leads_only_to_this_site(stranger):
    def sign_in(wanted, **headers):
        return stranger.post("/sign-in", params={"next": wanted}, data={"token": TOKEN}, headers=headers).headers

    wanted = "runs/1/file?name=a/../b%26c:d&line=2"
    assert sign_in(wanted)["location"] == f"./{wanted}"
    for other in ("//other.example", "https://other.example", "\\\\other.example", "../up", "a/%2e%2e/%2E%2E/up"):
        assert sign_in(other)["location"] == "./"
    assert "Secure" not in sign_in("")["set-cookie"]
    assert "Secure" in sign_in("", **{"X-Forwarded-Proto": "https"})["set-cookie"]


def test_with_no_token_only_other_sites_are_refused(server_url):
    with Api(server_url) as api:
        behind_proxy = {"Origin": "https://scope.example", "X-Forwarded-Host": "scope.example"}
        for own in ({}, {"Origin": server_url}, {"Sec-Fetch-Site": "same-origin"}, behind_proxy):
            assert problem(api.delete("/api/runs/unknown", headers=own), 404)
        for other in ({"Origin": "https://other.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert problem(api.delete("/api/runs/unknown", headers=other), 403)
            assert api.get("/api/runs", headers=other).is_success
        assert "Sign out" not in api.get("/docs").text


def test_with_no_token_a_name_that_another_site_points_here_is_refused(server_url, api):
    with Api(server_url) as local:
        for own in ("localhost:9000", "LOCALHOST", "scope.localhost", "[::1]:8000", "127.0.0.1"):
            assert local.get("/api/runs", headers={"Host": own}).is_success
        for other in ("other.example:8000", "127.0.0.1.other.example", "localhost.other.example", "notlocalhost"):
            headers = {"Host": other, "X-Forwarded-Host": "localhost", "Sec-Fetch-Site": "same-origin"}
            assert all("--no-auth" in problem(local.get(path, headers=headers), 403) for path in ("/", "/api/runs"))
            assert local.get("/healthz", headers=headers).is_success
    assert api.get("/api/runs", headers={"Host": "scope.example"}).is_success


def test_a_slash_too_many_stays_under_the_prefix(stranger, prefixed):
    session = {"Cookie": f"{COOKIE}={Sessions(TOKEN).begin(time.time())}", "Sec-Fetch-Site": "same-origin"}
    for sent, meant in (("nodes/?a=%26", "nodes?a=%26"), ("api/runs/", "api/runs")):
        assert stranger.get(f"{prefixed}/{sent}", headers=session).next_request.url == f"{prefixed}/{meant}"
    assert stranger.post(f"{prefixed}/api/runs/", headers=session).next_request.method == "POST"
    assert problem(stranger.get(f"{prefixed}//other.example/", headers=session), 404)
    assert problem(stranger.get(f"{prefixed}/api/none", headers=session), 404)
