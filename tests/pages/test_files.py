"""The evidence viewer, and the pages of errors."""

import asyncio
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from rankscope_api.app import api_app
from rankscope_api.auth import Access
from rankscope_schemas.events import FEED_FILE
from tests.server.calls import BROKEN, CHATTER, JOB, Api, problem
from tests.servers import Rankscope, eventually
from tests.viewing import BROWSER, assert_every_quote_opens, look, marked_line


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Rankscope(tmp_path_factory.mktemp("files")) as started:
        yield started.ready()


@pytest.fixture
def api(server):
    with Api(server.url) as client:
        yield client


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
