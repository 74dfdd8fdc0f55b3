"""What a server tells its operator: `/metrics` and its own log."""

import json
import logging
import shutil
import subprocess
import sys

import pytest

from rankscope.server.logs import Cleaner
from rankscope.server.settings import Collecting, Settings, Storage
from tests.faults.rigged import Rigged, metric
from tests.faults.rigged_main import QUOTED_BY_THE_BUG
from tests.server.calls import JOB, Api, problem
from tests.servers import eventually

TOKEN = "open-sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
STAGES = ["upload", "ingest", "diagnose", "advisor"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Rigged(tmp_path_factory.mktemp("measured"), RANKSCOPE_TOKEN=TOKEN) as server:
        yield server.ready()


def lines_of(server, run_id):
    return [line for line in map(json.loads, server.output.splitlines()) if line.get("run_id") == run_id]


def test_each_stage_is_timed_by_the_process_that_does_it(deployment, api):
    def counts():
        found = []
        for process in deployment.processes:
            with Api(process.url) as client:
                found.append([metric(client, "rankscope_stage_seconds_count", stage=one) or 0 for one in STAGES[1:]])
        return [sum(column) for column in zip(*found, strict=True)]

    before, run_id = counts(), api.diagnosed(JOB)["id"]
    eventually(lambda: all(now > then for now, then in zip(counts(), before, strict=True)))
    for queue in ("api", "ingest", "ingest-large", "diagnose", "advisor"):
        eventually(lambda at=queue: metric(api, "rankscope_consumer_lag_events", stream="rankscope", queue=at) == 0)
    assert sum(process.output.count(f" run_id={run_id}\n") for process in deployment.processes) == len(STAGES)


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool (Debian's package is prometheus)")
def test_promtool_finds_no_fault_and_no_label_names_a_run(deployment, api):
    run_id = api.diagnosed(JOB)["id"]
    for process in deployment.processes:
        with Api(process.url) as client:
            text = client.get("/metrics").text
        checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
        assert checked.returncode == 0, checked.stderr
        assert "rankscope_consumer_lag_events{" in text and run_id not in text


def test_a_run_gets_one_line_of_json_for_each_stage(server):
    with Api(server.url, headers=BEARER) as api:
        run_id = api.diagnosed(JOB)["id"]
    eventually(lambda: len(lines_of(server, run_id)) >= len(STAGES))
    lines = lines_of(server, run_id)
    assert sorted((line["level"], line["stage"]) for line in lines) == sorted(("INFO", stage) for stage in STAGES)
    assert all(line.keys() >= {"time", "logger", "role", "message"} for line in lines)


def test_a_dead_letter_is_counted_and_its_lines_name_the_run_and_quote_nothing(server):
    with Api(server.url, headers=BEARER) as api, server.lever("break evidence.read"):
        assert metric(api, "rankscope_dead_letters_total", queue="ingest") == 0
        run_id = api.upload(JOB, wait=0).json()["id"]
        eventually(lambda: metric(api, "rankscope_standing_dead_letters") == 1)
        assert metric(api, "rankscope_dead_letters_total", queue="ingest") == 1
    lines = lines_of(server, run_id)
    assert "from a thread, with <masked>" in [line["message"] for line in lines]
    assert any(line.get("traceback", "").endswith("raise ValueError(text)\nValueError") for line in lines)
    assert TOKEN not in server.output and QUOTED_BY_THE_BUG not in server.output


def test_a_bug_in_an_upload_is_logged_with_the_run_it_would_have_been(server):
    with Api(server.url, headers=BEARER) as api, server.lever("break run.submitted"):
        problem(api.upload(JOB), 500)
    [failure] = server.wait_for(lambda: [line for line in server.output.splitlines() if "ASGI" in line])
    assert len(lines_of(server, json.loads(failure)["run_id"])) == 2  # the thread's line, and this
    assert QUOTED_BY_THE_BUG not in server.output


def test_no_secret_of_the_settings_and_no_text_of_an_error_is_logged():
    storage = Storage(nats_url="nats://short@a,nats://short@b", database_url="postgresql://me:hunter2@db/runs")
    settings = Settings(storage=storage, token="one", read_token="two", collecting=Collecting(notify="http://a/hook"))
    try:
        try:
            raise ExceptionGroup(QUOTED_BY_THE_BUG, [KeyError(QUOTED_BY_THE_BUG)])
        except ExceptionGroup as group:
            raise OSError(28, QUOTED_BY_THE_BUG) from group
    except OSError:
        told = [storage.nats_url, storage.database_url, "one two none", "http://a/hook"]
        record = logging.LogRecord("any", logging.ERROR, "", 0, "%s", (" ".join(told),), sys.exc_info())
    Cleaner(settings).filter(record)
    assert record.getMessage() == (
        "nats://<masked>@a,nats://<masked>@b postgresql://me:<masked>@db/runs <masked> <masked> none <masked>"
    )
    assert QUOTED_BY_THE_BUG not in record.exc_text
    assert all(f"\n{kind}" in record.exc_text for kind in ("KeyError", "ExceptionGroup", "OSError (ENOSPC)"))
