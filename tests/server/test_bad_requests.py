"""Whatever is wrong with a request, the answer is a problem document that says what."""

import http.client
from contextlib import closing

import pytest
from fastapi import Request

from rankscope_api import forms
from rankscope_api.problems import Problem
from tests.server.calls import BROKEN, CHATTER, JOB, problem

pytestmark = pytest.mark.quick_on("embedded")

MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
FILE = [("files", ("a.log", b"hello"))]
PART = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.log"\r\n\r\nhello'

BAD_SUBMISSIONS = {
    "no body": ({}, 422, "no files"),
    "only fields": ({"files": {"name": (None, "night")}}, 422, "no files"),
    "a path for a file": ({"files": {"files": (None, "job.log")}}, 422, "files=@job.log"),
    "a misspelt field": ({"files": {"file": ("a.log", b"hello")}}, 422, "'file' is not a field"),
    "a label without a value": ({"files": FILE, "data": {"labels": "team"}}, 422, "labels"),
    "nested labels": ({"files": FILE, "data": {"labels": '{"a": {}}'}}, 422, "labels"),
    "a long workload": ({"files": FILE, "data": {"workload": "w" * 256}}, 422, "workload"),
    "huge labels": ({"files": FILE, "data": {"labels": "a=" + "b" * 70_000}}, 413, "labels"),
    "an unknown target": ({"files": FILE, "data": {"targets": "joy=1"}}, 422, "targets: there is no metric 'joy'"),
    "broken JSON": ({"content": b"{", "headers": {"Content-Type": "application/json"}}, 422, "body: Invalid JSON"),
    "no simulation": ({"json": {"workload": "w"}}, 422, "simulate: Field required"),
    "a misspelt key": ({"json": {"simulate": {"scenario": "healthy", "gpu": 8}}}, 422, "simulate.gpu"),
    "an unknown scenario": ({"json": {"simulate": {"scenario": "gremlins"}}}, 422, "network_saturation"),
    "more nodes than GPUs": ({"json": {"simulate": {"scenario": "healthy", "gpus": 2, "nodes": 4}}}, 422, "nodes"),
    "a path for a cluster": ({"json": {"simulate": {"scenario": "healthy", "cluster": "a.yaml"}}}, 422, "preset"),
    "huge JSON": ({"json": {"labels": {"a": "b" * 300_000}}}, 413, "JSON body"),
    "a negative wait": ({"files": FILE, "params": {"wait": -1}}, 422, "wait"),
    "a cut body": ({"content": PART, "headers": MULTIPART}, 400, "ends before"),
    "a broken header": ({"content": b"--b\r\n\0\r\n\r\n", "headers": MULTIPART}, 400, "not valid multipart"),
    "no boundary": ({"content": PART, "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
}


@pytest.mark.parametrize(("options", "status", "words"), BAD_SUBMISSIONS.values(), ids=BAD_SUBMISSIONS)
def test_a_bad_submission_makes_no_run(api, options, status, words):
    before = api.listed(limit=1)
    assert words in problem(api.post("/api/runs", **options), status)
    assert api.listed(limit=1) == before


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/nowhere", 404, "/nowhere"),
        ("/api/runs/unknown", 404, "no run unknown"),
        ("/api/runs/a%00.*/events", 404, "no run"),
        ("/api/runs/unknown/evidence", 405, "GET"),
        ("/api/runs?limit=0", 422, "limit"),
        ("/api/runs?cursor=x", 422, "cursor"),
        ("/api/runs?cause=gremlins", 422, "gpu_lost"),
        ("/api/runs/unknown/deltas", 404, "no run unknown"),
        ("/api/baselines/w?gpus=-1", 422, "gpus"),
        ("/api/baselines/w?gpus=99999999999", 422, "gpus"),
        ("/api/compare?runs=one", 422, "2 to 20"),
        ("/api/compare?runs=one,two", 404, "no run one"),
        ("/api/scaling/w?target=70", 422, "0.8 or 80%"),
        ("/api/runs?since=yesterday", 422, "since"),
        ("/api/runs?since=0001-01-01T00:00:00%2B05:00", 422, "since"),
    ],
)
def test_a_bad_query(api, path, status, words):
    assert words in problem(api.get(path), status)


def test_an_upload_that_says_it_is_too_large_is_refused_unread(api):
    connection = http.client.HTTPConnection(api.base_url.host, api.base_url.port, timeout=api.timeout.read)
    connection.request("POST", "/api/runs", headers=MULTIPART | {"Content-Length": str(forms.UPLOAD_BYTES + 1)})
    with closing(connection), connection.getresponse() as response:
        assert response.status == 413
        assert b"50 GB" in response.read()


@pytest.mark.anyio
async def test_an_upload_of_unstated_length_is_stopped_at_the_limit(monkeypatch):
    async def receive():
        return {"type": "http.request", "body": PART, "more_body": True}

    monkeypatch.setattr(forms, "UPLOAD_BYTES", 1000)
    request = Request({"type": "http", "headers": [(b"content-type", MULTIPART["Content-Type"].encode())]}, receive)
    with pytest.raises(Problem, match="a request may take"):
        async with forms.receive_upload(request):
            pass


def test_a_broken_archive_fails_its_run_until_good_evidence_comes(api):
    response = api.upload(BROKEN)
    assert problem(response, 422).startswith("logs.tgz: ")
    run = api.ended(response.json()["id"])
    assert (run["status"], run["error"], run["revision"]) == ("failed", response.json()["detail"], 0)
    assert "logs.tgz" in problem(api.get(f"/api/runs/{run['id']}/report"), 409)
    assert "logs.tgz" in problem(api.get(f"/api/runs/{run['id']}/deltas"), 409)
    assert api.events_of(run["id"])[-1]["type"] == "run.failed"

    mended = api.diagnosed(JOB, to=run["id"])
    assert (mended["cause"], mended["error"], mended["revision"]) == ("gpu_lost", None, 1)


def test_a_broken_later_upload_is_listed_as_failed(api):
    run = api.diagnosed(BROKEN | {"more.zip": b"PK\x03\x04 cut"}, to=api.diagnosed(JOB)["id"])
    failed = {state["file"]: state["reason"] for state in run["inputs"] if state["state"] == "failed"}
    assert (run["cause"], run["revision"], failed.keys()) == ("gpu_lost", 2, {"logs.tgz", "more.zip"})
    assert "more.zip" not in failed["logs.tgz"]


def test_nothing_recognisable_is_inconclusive(api):
    assert api.diagnosed(CHATTER)["cause"] == "inconclusive"
    assert api.diagnosed({"empty.log": b""})["cause"] == "inconclusive"


def test_a_problem_can_quote_a_lone_surrogate():
    assert rb"no \\ud800" in Problem(422, "no \ud800").response().body
