"""A planted secret is found nowhere but in the upload itself."""

import io
import json
import os
import re
from itertools import cycle

import pytest

from rankscope_advisor.advice import advise
from rankscope_api import pages
from rankscope_bundle.stream import Stream
from rankscope_bundle.walk import Member
from rankscope_diagnose.diagnosis import diagnose
from rankscope_ingest.members import read_member
from rankscope_schemas.facts import Observations
from tests.drills import a_third_of
from tests.erasure.planted import SECRETS, TOKEN, job, leaks
from tests.erasure.site import files_under, rankscope
from tests.ingest.seeds import SAMPLES, files_in
from tests.labelled import CASES
from tests.servers import eventually

FORMATS = {"kernel-log", "job-errors", "nccl", "kubernetes", "sacct", "py-spy", "flight-recorder", "collect-manifest"}
SOME_CASES = a_third_of(CASES)


def every_get(api, run):
    """Every route and page, filled in for this run."""
    paths = [path for path, methods in api.get("/openapi.json").json()["paths"].items() if "get" in methods]
    paths += [route.path_format for router in pages.ROUTERS for route in router.routes if "GET" in route.methods]
    values = {"id": run["id"], "workload": run["workload"], "name": "node07"}
    for path in sorted(set(paths) - {"/api/events", "/runs/{id}/file", "/static/{name}", "/{path}/"}):
        yield path.format(**values), {"runs": f"{run['id']},{run['id']}", "name": run["workload"]}
    for form in ("markdown", "html"):
        yield f"/api/runs/{run['id']}/report", {"format": form}
    for state in run["inputs"]:
        yield f"/runs/{run['id']}/file", {"name": state["file"]}


@pytest.mark.quick_on("cluster")
def test_a_server_keeps_and_shows_no_secret(site):
    api = site.apis[0]
    run = api.diagnosed(job(), workload="secrets")
    assert (run["verdict"]["cause"], run["verdict"]["culprits"][0]["host"]) == ("gpu_lost", "node07")
    assert "the bus. <masked> postgresql://trainer:<masked>@db/runs" in run["verdict"]["evidence"][0]["text"]
    formats = {form for state in run["inputs"] if state["state"] == "read" for form in state["formats"]}
    assert formats >= FORMATS
    assert "failed" in {state["state"] for state in run["inputs"]}
    refused = api.upload({f"{TOKEN}.tgz": b"\x1f\x8b\x08\x00 this is not gzip"})
    assert refused.status_code == 422
    [posted] = eventually(lambda: site.webhook.posts_with(run_id=run["id"]))
    assert "<masked>" in posted["verdict"]["evidence"][0]["text"]

    answers = [api.get(path, params=query, follow_redirects=True) for path, query in every_get(api, run)]
    assert [str(answer.url) for answer in answers if not answer.is_success] == []
    streamed = []
    with api.following(**{"Last-Event-ID": "0"}) as events:
        while not streamed or (streamed[-1]["event"], streamed[-1]["data"]["subject"]) != ("advice.issued", run["id"]):
            streamed.append(next(events))
    shown = [*((str(answer.url), answer.text) for answer in [*answers, refused]), ("the stream", repr(streamed))]
    found = leaks([*shown, *site.all_but_uploads()])
    assert not found, "\n".join(map(repr, found))
    assert site.places_with(TOKEN), "the upload is kept as it came, and a search can find it"


def test_no_command_prints_or_writes_a_secret(tmp_path):
    folder = tmp_path / "job"
    for name, content in job().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    commands = [["diagnose", folder, "--format", form] for form in ("text", "json", "markdown", "html")]
    commands += [[*command, folder] for command in (["inspect"], ["plan"], ["agents"], ["compare", folder])]
    commands += [["export", tmp_path / "site", folder, "--scenario", "healthy"]]

    results = [rankscope(*command) for command in commands]

    assert [result.exit_code for result in results] == [1, 1, 1, 1, 0, 0, 0, 0, 0]
    assert "<masked>" in results[0].output
    written = [(path, os.fsencode(path) + content) for path, content in files_under(tmp_path / "site")]
    assert any(b"masked" in content for _, content in written)
    assert leaks([*zip(commands, (result.output for result in results), strict=True), *written]) == []


def _after_every_line(text, secrets):
    return re.sub(r"(?m)(?<=.)$", lambda _: f" {next(secrets)}", text)


def _in_every_string(text, secrets):
    ending = f" {json.dumps(next(secrets))[1:]}"  # the same for all, so that names still match
    return re.sub(r'(?<=\w)"(?=[,}\]\n ])', lambda _: ending, text)


@pytest.mark.parametrize("plant", [_after_every_line, _in_every_string])
def test_no_fact_or_report_of_the_corpus_carries_a_secret(plant):
    samples = {name: content.decode() for name, content in files_in(SAMPLES).items()}
    secrets, found, masked = cycle(SECRETS), [], 0
    for name, files in [*((case.id, case.files) for case in SOME_CASES), ("samples", samples)]:
        planted = {file: its for file, text in files.items() if (its := plant(text, secrets)) != text}
        reads = [_read(file, text.encode()) for file, text in planted.items()]
        told = repr(reads)
        if "<masked>" in told:
            masked += 1
            diagnosis = diagnose(Observations([fact for read in reads for fact in read.facts]))
            told += diagnosis.model_dump_json() + advise(diagnosis).model_dump_json()
        found += leaks([(name, told)])
    assert found == []
    assert masked > len(SOME_CASES) / 20


def _read(name, content):
    return read_member(Member(name, Stream(io.BytesIO(content).read), content[:512]))
