"""Overload gets 429 before the body is read, and what is already in keeps being served."""

import asyncio
import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest
from starlette.requests import Request

from rankscope.server.listening import allow_many_connections
from rankscope_api import places
from rankscope_api.admission import Admission
from rankscope_api.problems import Problem
from rankscope_api.routes.waiting import place_to_wait
from tests.faults.rigged import BODY, OpenRequest, Rigged, metric
from tests.server.calls import CHATTER, JOB, Api, problem
from tests.servers import PATIENCE_S, Process, Rankscope, eventually

MAX_PENDING = 12
PENDING = "rankscope_pending_runs"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Rigged(tmp_path_factory.mktemp("overload"), "--max-pending", MAX_PENDING) as server:
        yield server.ready()


@pytest.fixture
def api(server):
    with Api(server.url) as api:
        eventually(lambda: metric(api, PENDING) == 0, "earlier runs to end")
        yield api


def refusal(response):
    assert response.headers["retry-after"] == "5"
    return problem(response, 429)


def first_answered(requests):
    [answered] = eventually(lambda: [request for request in requests if request.is_answered()], "a refusal")
    requests.remove(answered)
    return answered.answer()


def test_uploads_queue_and_then_are_refused_unread_while_reads_go_on(server, api):
    run_id, before = api.diagnosed(CHATTER)["id"], metric(api, "rankscope_refusals_total", reason="uploads")
    with ExitStack() as stack:
        uploads = [stack.enter_context(OpenRequest(server.url)) for _ in range(16 + 400 + 1)]
        assert "too many uploads" in refusal(first_answered(uploads))
        for path in ("/healthz", "/readyz", "/api/runs", f"/api/runs/{run_id}", f"/runs/{run_id}"):
            assert api.get(path).status_code == 200
        assert metric(api, "rankscope_refusals_total", reason="uploads") == before + 1

        last = [upload.send() for upload in uploads[-5:]]
        for upload in uploads[:-5]:
            upload.close()
        assert [upload.answer().status_code for upload in last] == [202] * 5


def test_too_many_pending_runs_refuse_the_next_and_submit_waits_its_turn(server, api, tmp_path):
    (log := tmp_path / "job.log").write_text("Lunch is at noon.\n")
    command = ["sh", "-c", 'echo piped | exec "$@"', "sh", sys.executable, "-m", "rankscope", "submit", log, "-"]
    with ExitStack() as stack:
        with server.holding_ingest():
            pending = [api.upload(CHATTER, wait=0).json()["id"] for _ in range(MAX_PENDING)]
            with OpenRequest(server.url) as unread:
                assert f"{MAX_PENDING} runs are pending" in refusal(unread.answer())
            assert "pending" in refusal(api.upload(CHATTER, to=pending[0]))
            assert "pending" in refusal(api.post("/api/runs", json={"simulate": {"scenario": "healthy"}}))
            assert metric(api, PENDING) == MAX_PENDING
            assert metric(api, "rankscope_consumer_lag_events", queue="ingest") == MAX_PENDING
            submit = stack.enter_context(Process([*command, "--url", server.url], tmp_path / "out"))
            submit.wait_for(lambda: "trying again" in submit.output)
        assert submit.child.wait(PATIENCE_S) == 0, submit.output
    run = api.ended(submit.output.split()[-1])
    assert api.listed(limit=MAX_PENDING + 1) == [run["id"], *reversed(pending)]
    assert "piped" in api.get(f"/runs/{run['id']}/file", params={"name": "stdin"}).text
    assert "Lunch is at noon." in api.get(f"/runs/{run['id']}/file", params={"name": "job.log"}).text


def test_a_client_that_stops_waiting_frees_its_place(server, api):
    with server.holding_ingest():
        with ExitStack() as stack:
            waiting = stack.enter_context(OpenRequest(server.url, "/api/runs?wait=86400")).send()
            eventually(lambda: metric(api, PENDING) == 1)
            assert api.upload(CHATTER, wait=0).status_code == 202
            assert not waiting.is_answered()
        # Were its place not freed, the request would last for a day.
        eventually(lambda: metric(api, "rankscope_requests_in_hand", kind="waits") == 0, "the place to be free")


def test_event_streams_are_bounded(server, api):
    with ExitStack() as stack:
        streams = [stack.enter_context(OpenRequest(server.url, "/api/events", "GET")) for _ in range(100)]
        eventually(lambda: all(stream.is_answered() for stream in streams))
        assert "event streams" in refusal(api.get("/api/events"))
        assert api.get("/api/runs").status_code == 200
    eventually(lambda: metric(api, "rankscope_requests_in_hand", kind="streams") == 0)


def test_a_json_body_has_a_limit_even_with_no_stated_length(api):
    path, huge = f"/api/runs/{api.diagnosed(CHATTER)['id']}/correction", json.dumps({"reason": "x" * 300_000}).encode()
    for content in (huge, iter([huge])):
        response = api.post(path, content=content, headers={"Content-Type": "application/json"})
        assert "262,144 bytes" in problem(response, 413)


def test_a_stalled_or_trickling_upload_loses_its_place(server, api):
    before = api.listed()
    with server.lever("impatient"):
        with OpenRequest(server.url) as stalled:
            assert "the body stopped" in problem(stalled.send(BODY[:80]).answer(), 408)
        with OpenRequest(server.url, size_bytes=10**6) as trickle:
            trickle.send(BODY[:80])
            with suppress(ConnectionError):
                eventually(lambda: trickle.is_answered() or not trickle.send(b"x"), "the trickle to be cut off")
        eventually(lambda: metric(api, "rankscope_requests_in_hand", kind="uploads") == 0)
        assert api.listed() == before


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("path", "kind", "most"),
    [
        ("/runs/a", "pages", 4),
        ("/api/compare", "pages", 4),
        ("/workloads/a/b", "pages", 4),
        ("/runs/a/file", "evidence", 8),
        ("/api/runs/a/report", "evidence", 8),
    ],
)
async def test_a_costly_read_waits_only_so_long_and_holds_up_no_other(monkeypatch, path, kind, most):
    def place(path):
        return admission.place_for(Request({"type": "http", "method": "GET", "path": path}))

    monkeypatch.setattr(places, "STANDSTILL_S", 0.01)
    admission = Admission(None, None, None)
    async with AsyncExitStack() as stack:
        for _ in range(most):
            await stack.enter_async_context(place(path))
        with pytest.raises(Problem, match="busy") as refused:
            await stack.enter_async_context(place(path))
        assert (refused.value.document.status, getattr(admission, kind).wanted) == (429, most)
        await stack.enter_async_context(place("/api/runs/a"))


@pytest.mark.anyio
async def test_waiting_requests_are_bounded_and_others_need_no_such_place():
    request = SimpleNamespace(app=SimpleNamespace(state=SimpleNamespace(admission=Admission(None, None, None))))
    async with AsyncExitStack() as stack:
        for _ in range(500):
            await stack.enter_async_context(place_to_wait(request, 60))
        with pytest.raises(Problem, match="wait for their run"):
            await stack.enter_async_context(place_to_wait(request, 60))
        await stack.enter_async_context(place_to_wait(request, 0))


@pytest.mark.drill
def test_a_burst_from_epilogues_is_taken_whole(tmp_path):
    with Rankscope(tmp_path) as server, Api(server.ready().url, limits=httpx.Limits(max_connections=300)) as api:
        with ThreadPoolExecutor(300) as pool:
            answers = list(pool.map(lambda _: api.upload(JOB, wait=0), range(300)))
        assert Counter(answer.status_code for answer in answers) == {202: 300}
        print(f"slowest answer: {max(answer.elapsed for answer in answers).total_seconds():.1f} s")
        while metric(api, PENDING) != 0:  # as long as the log moves
            said = len(server.output)
            eventually(lambda said=said: time.sleep(1) or len(server.output) > said or not metric(api, PENDING))
        assert len(api.listed(cause="gpu_lost", limit=1000)) == 300


@pytest.mark.drill
@pytest.mark.anyio
async def test_a_flood_takes_bounded_memory(tmp_path):
    body = BODY.replace(b"Lunch is at noon.\n", b"Lunch is at noon.\n" * 60_000)
    head = f"POST /api/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    head += "Content-Type: multipart/form-data; boundary=b\r\n\r\n"

    async def upload(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(head.encode())
        for start in range(0, len(body), 1 << 16):
            writer.write(body[start : start + (1 << 16)])
            await writer.drain()
        status = int((await reader.readline()).split()[1])
        writer.close()
        await writer.wait_closed()
        return status

    def probe():
        slowest_s = 0
        while not flood.done():
            for path in ("/healthz", "/api/runs"):
                slowest_s = max(slowest_s, api.get(path).raise_for_status().elapsed.total_seconds())
            time.sleep(0.2)
        print(f"slowest read: {slowest_s:.1f} s")

    allow_many_connections()
    with Rigged(tmp_path, "--max-pending", 100) as server, Api(server.ready().url) as api:
        api.diagnosed(JOB)
        process, port = psutil.Process(server.child.pid), api.base_url.port
        idle = peak = process.memory_info().rss
        flood = asyncio.gather(*(upload(port) for _ in range(3000)))
        probing = asyncio.create_task(asyncio.to_thread(probe))
        while not (await asyncio.wait([flood], timeout=0.05))[0]:
            peak = max(peak, process.memory_info().rss)
        await probing
        statuses = Counter(flood.result())
        print(f"{statuses}; RSS {idle / 1e6:.0f} MB idle, {peak / 1e6:.0f} MB at most")
        assert statuses.keys() == {202, 429}
        assert peak - idle < 300e6  # of the 3.2 GB that were sent
