"""Signing in, the read-only pages, and another site's page, in a real browser."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from tests.access.callers import OWN_PAGE, READ_TOKEN, TOKEN, bearer, session
from tests.server.calls import CHATTER, Api, problem
from tests.servers import eventually

pytest_plugins = ["tests.browser"]

MARKUP = "<img src=x onerror=alert(1)>"
XID = "[  412.118305] NVRM: Xid (PCI:0000:3b:00): 79, pid=4411, GPU has fallen off the bus."


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def sign_in(page, url, token):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


@pytest.fixture
def prefixed(guarded):
    """The server behind a proxy, under /gpu/scope."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix("/gpu/scope") if self.path.startswith("/gpu/scope/") else "/outside"
            if path.startswith("/api/events"):
                self.connection.recv(1)  # a stream with no news, until the browser leaves
                return
            request = httpx.Request(self.command, guarded.url + path, headers=self.headers.items(), content=body)
            answer = transport.handle_request(request)
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.multi_items():
                self.send_header(name, value)
            with suppress(ConnectionError):
                content = b"".join(answer.iter_raw())
                self.end_headers()
                self.wfile.write(content)

        do_POST = do_DELETE = do_GET

    with httpx.HTTPTransport() as transport, serving(Proxy) as url:
        yield f"{url}/gpu/scope"


def test_sign_in_open_a_line_page_through_and_sign_out_behind_a_prefix(owner, prefixed, page):
    lines = [f"{MARKUP} line {number}" for number in range(1, 1001)]
    lines[498:500] = ["export HF_TOKEN=abc123", XID]
    name = f"node07/{MARKUP} &#?.log"
    run_id = owner.diagnosed({name: "\n".join(lines).encode()}, name=MARKUP)["id"]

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


def test_a_signed_in_browser_follows_the_stream_and_uploads(guarded, page):
    page.goto(guarded.url)
    page.get_by_label("Token").fill(TOKEN)
    with page.expect_response("**/api/events?*") as stream:
        page.keyboard.press("Enter")
    assert stream.value.ok
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").click()
    chooser.value.set_files({"name": "dmesg.txt", "mimeType": "text/plain", "buffer": XID.encode()})
    page.get_by_role("button", name="Diagnose", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("A GPU stopped answering")


def test_a_slash_too_many_stays_under_the_prefix(stranger, prefixed):
    signed_in = session(TOKEN) | OWN_PAGE
    for sent, meant in (("nodes/?a=%26", "nodes?a=%26"), ("api/runs/", "api/runs")):
        assert stranger.get(f"{prefixed}/{sent}", headers=signed_in).next_request.url == f"{prefixed}/{meant}"
    assert stranger.post(f"{prefixed}/api/runs/", headers=signed_in).next_request.method == "POST"
    assert problem(stranger.get(f"{prefixed}//other.example/", headers=signed_in), 404)
    assert problem(stranger.get(f"{prefixed}/api/none", headers=signed_in), 404)


def test_a_reader_signs_in_looks_around_and_signs_out(guarded, runs, page):
    sign_in(page, guarded.url, READ_TOKEN)
    expect(page.get_by_role("banner")).to_contain_text("Read-only")
    expect(page.get_by_role("button", name="Filter")).to_be_visible()
    expect(page.get_by_role("button", name="Choose files")).to_have_count(0)
    page.locator(f"a[href$='runs/{runs[0]}']").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("A GPU stopped answering")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><title>Another site</title><body>")


@pytest.mark.parametrize("is_signed_in", [False, True])
def test_a_page_of_another_origin_can_only_link_here(is_signed_in, request, page):
    """Another port is the hard case: it is the same *site*, so the browser sends the cookie whatever SameSite says."""
    url = request.getfixturevalue("guarded").url if is_signed_in else request.getfixturevalue("server_url")
    if is_signed_in:
        sign_in(page, url, TOKEN)
    workload = f"forged-{is_signed_in}"
    with Api(url, headers=bearer(TOKEN)) as api, serving(OtherSite) as other:
        run_id = api.diagnosed(CHATTER)["id"]

        def status_of(path, script):
            with page.expect_response(url + path) as answer:
                page.evaluate(f"url => void ({script})", url + path)
            return answer.value.status

        def add(markup):
            return f"document.body.insertAdjacentHTML('beforeend', `{markup}`)"

        page.goto(other)
        upload = f"const body = new FormData(); body.append('workload', '{workload}'); "
        upload += "body.append('files', new Blob(['a line']), 'a.log'); "
        upload += "return fetch(url, {method: 'POST', body, mode: 'no-cors', credentials: 'include'}).catch(() => {})"
        page.evaluate(f"url => {{ {upload} }}", f"{url}/api/runs")
        page.evaluate(
            "url => fetch(url, {method: 'DELETE', credentials: 'include'}).catch(() => {})", f"{url}/api/runs/{run_id}"
        )
        assert status_of(f"/runs/{run_id}", add('<iframe src="${url}"></iframe>')) == 403
        for path in ("/api/runs", "/sign-out"):
            page.goto(other)
            page.evaluate(f"url => {add('<form method=post action=${url}><button>Go</button></form>')}", url + path)
            with page.expect_response(url + path) as answer:
                page.get_by_role("button").click()
            assert answer.value.status == 403
            page.wait_for_url(url + path)
        assert api.listed(workload=workload) == []

        page.goto(other)
        assert status_of(f"/runs/{run_id}", "location.assign(url)") == 200  # so it is there, and we are signed in
        page.wait_for_url(f"{url}/runs/{run_id}")
        page.goto("about:blank")
    page.complaints.clear()  # of the refusals
