"""The list of runs as a document: with no browser, and so with no JavaScript."""

import html
import re
import uuid
from datetime import UTC, datetime

import pytest

from rankscope_api.pages.site import ServedSite
from rankscope_report.pages.runs import Search, runs_page
from rankscope_report.pages.site import Site
from rankscope_schemas.runs import Run
from tests.server.calls import CHATTER, JOB, Api, problem

NOON = datetime(2026, 5, 12, 12, tzinfo=UTC)
LOST = {"cause": "gpu_lost", "confidence": "medium", "summary": "", "culprits": [{"host": "node07", "gpu": 2}]}
DONE = {"status": "done", "revision": 1, "cause": "gpu_lost", "verdict": LOST, "health_score": 0}
CABLE = {"cause": "link_failure", "culprits": [{"host": "node06"}], "at": NOON}


def text_of(document):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", document.split("<main")[1].split("</main>")[0])).split())


def listed(**fields):
    run = Run(**{"id": "a1", "name": None, "workload": None, "labels": {}, "submitted_at": NOON} | fields)
    return runs_page([run], Site())


@pytest.fixture
def api(server_url):
    with Api(server_url, follow_redirects=True) as client:
        yield client


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        (DONE, "gpu_lost medium confidence host node07, GPU 2 0 a1 2026-05-12 12:00 UTC"),
        ({"status": "pending", "simulated": True}, "Reading the evidence pending simulated a1"),
        ({"status": "failed", "error": "it is cut off"}, "Could not be diagnosed failed it is cut off a1"),
        (DONE | {"status": "pending"}, "gpu_lost reading more evidence"),
        (DONE | {"cause": "link_failure", "correction": CABLE}, "link_failure corrected host node06 0"),
        (DONE | {"cause": "inconclusive", "correction": {"at": NOON}}, "no known cause inconclusive corrected 0"),
        (DONE | {"health_score": None}, "GPU 2 a1"),
    ],
)
def test_a_row_tells_the_state_of_its_run(fields, shown):
    assert shown in text_of(listed(**fields))


def test_without_an_api_there_is_only_the_table():
    content = listed(**DONE).split("<main")[1].split("</main>")[0]
    assert not re.search("<form|<input|<button|data-live=", content)
    assert "No runs yet" in text_of(runs_page([], Site()))


def test_paging_keeps_the_filters():
    run = Run(id="a1", name=None, workload="a&b", labels={}, submitted_at=NOON, status="pending")
    document = html.unescape(runs_page([run], ServedSite("./"), Search({"workload": "a&b"}, {}, "2-b2", "1-a1")))
    assert 'href="./?cursor=1-a1&workload=a%26b">Older runs' in document
    assert 'href="./?workload=a%26b">Newest runs' in document


def test_a_listed_run_has_the_health_of_its_report(api):
    workload = uuid.uuid4().hex
    reports = [api.diagnosed(files, workload=workload) for files in (CHATTER, JOB)]
    items = api.get("/api/runs", params={"workload": workload}).json()["items"]
    assert [run["health_score"] for run in items] == [0, None]
    assert [report["health"]["score"] for report in reports] == [None, 0]


def test_a_form_s_empty_fields_are_dropped_from_the_address(api):
    response = api.get("/?workload=nobody%27s&cause=&host=&job_id=&since=")
    assert response.url.query == b"workload=nobody%27s"
    assert "No run matches these filters" in text_of(response.text)


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("cause=gremlins", "Cause: “gremlins” is not a cause"),
        ("since=yesterday", "Since: “yesterday” is not a time"),
        ("since=2026", "Since: “2026” is not a time"),
        ("since=2026-13-01", "Since: “2026-13-01” is not a time"),
        ("cursor=x", "Cursor: “x” is not a place in the list"),
    ],
)
def test_a_bad_filter_is_explained(api, query, said):
    response = api.get(f"/?{query}")
    assert response.status_code == 422
    assert said in text_of(response.text)


def test_the_stream_can_be_narrowed_to_some_types(api):
    run_id = api.diagnosed(CHATTER)["id"]
    types = set()
    with api.stream("GET", "/api/events?type=advice.issued", headers={"Last-Event-ID": "0"}) as response:
        for line in response.iter_lines():
            types |= set(re.findall("^event: (.*)", line))
            if run_id in line:
                break
    assert types == {"advice.issued"}
    assert "'gossip' is not one of run.submitted" in problem(api.get("/api/events?type=gossip"), 422)
