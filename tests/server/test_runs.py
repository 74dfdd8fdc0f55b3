"""The HTTP contract, against real processes."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rankscope.offline import report_on
from rankscope_report.incident import incident_report
from tests.server.calls import CHATTER, EXAMPLE, JOB, JOB_LOG, KERNEL_LOGS, problem
from tests.viewing import assert_every_quote_opens


def test_the_report_is_the_offline_one(api):
    offline = report_on([EXAMPLE])
    run = api.diagnosed(JOB, name="night", workload="llama", labels=['{"team": "a", "nodes": 2}', "queue=x=y"])
    assert run.items() >= offline.model_dump(mode="json").items()
    assert run["verdict"]["cause"] == "gpu_lost"
    assert (run["name"], run["workload"], run["status"], run["revision"]) == ("night", "llama", "done", 1)
    assert run["labels"] == {"team": "a", "nodes": "2", "queue": "x=y"}

    path = f"/api/runs/{run['id']}"
    assert api.get(path).json() == run
    assert api.get(f"{path}/playbook").json() == {"playbook": run["playbook"]}
    documents = {form: api.get(f"{path}/report", params={"format": form}) for form in ("markdown", "html")}
    assert all(its.headers["content-type"].startswith(f"text/{form}") for form, its in documents.items())
    assert documents["markdown"].text == incident_report(offline)
    assert offline.verdict.summary in documents["html"].text


def test_an_archive_gives_the_offline_report_too(api, tmp_path):
    archive = Path(shutil.make_archive(str(tmp_path / "job"), "gztar", EXAMPLE))
    run = api.diagnosed({archive.name: archive.read_bytes()})
    assert run.items() >= report_on([archive]).model_dump(mode="json").items()


def test_an_accepted_run_is_found_at_once(api):
    response = api.upload(JOB, wait=0)
    assert response.status_code == 202
    assert api.get(response.headers["location"]).json()["id"] == response.json()["id"]
    assert api.ended(response.json()["id"])["status"] == "done"


def test_more_evidence_makes_a_new_revision(api):
    first = api.diagnosed(JOB_LOG)
    second = api.diagnosed(KERNEL_LOGS, to=first["id"])
    assert first["cause"] != "gpu_lost"
    assert second["revision"] == 2
    assert second.items() >= report_on([EXAMPLE]).model_dump(mode="json").items()


def test_simultaneous_uploads_are_all_diagnosed(api):
    run_id = api.upload(CHATTER, wait=0).json()["id"]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: api.diagnosed({f"{number}.txt": b"hello"}, to=run_id), range(6)))
    run = api.ended(run_id)
    assert len(run["inputs"]) == 7
    revisions = [event["data"]["revision"] for event in api.events_of(run_id) if event["type"] == "diagnosis.completed"]
    assert sorted(revisions) == list(range(1, run["revision"] + 1))


def test_files_of_the_same_name_are_all_kept(api):
    name = "node07/dmesg.txt"
    first = api.diagnosed([*JOB_LOG.items(), (name, b"hello"), (name, b"again")])
    run = api.diagnosed({name: JOB[name]}, to=first["id"])
    earlier = {state["file"] for state in first["inputs"]}
    assert earlier == {*JOB_LOG, name, f"{name} (2)"}
    [later] = {state["file"] for state in run["inputs"]} - earlier
    assert (run["cause"], run["verdict"]["culprits"][0]["host"]) == ("gpu_lost", "node07")
    assert run["verdict"]["evidence"][0]["file"] == later


def test_a_repeated_request_is_done_once(api, unique):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: api.diagnosed(JOB_LOG, key=unique, workload=unique), range(4)))
    run_id = runs[0]["id"]
    assert runs == [runs[0]] * 4
    assert api.listed(workload=unique) == [run_id]
    assert "different request" in problem(api.upload(CHATTER, key=unique, workload=unique), 422)
    assert [api.diagnosed(KERNEL_LOGS, to=run_id, key=unique)["revision"] for _ in range(2)] == [2, 2]


def test_runs_are_paged_newest_first(api, unique):
    ids = [api.upload(CHATTER, wait=0, workload=unique).json()["id"] for _ in range(4)]
    first = api.get("/api/runs", params={"workload": unique, "limit": 2}).json()
    api.upload(CHATTER, wait=0, workload=unique)  # a new run does not shift the next page
    second = api.get("/api/runs", params={"workload": unique, "limit": 2, "cursor": first["next"]}).json()
    assert [run["id"] for run in first["items"] + second["items"]] == ids[::-1]
    assert second["next"] is None


def test_runs_are_filtered(api, unique):
    lost, vague = (api.diagnosed(files, workload=unique) for files in (JOB, CHATTER))
    for query in ({"cause": "gpu_lost"}, {"host": "node07"}, {"host": "node06"}, {"job_id": "7310"}):
        assert api.listed(workload=unique, **query) == [lost["id"]]
    assert api.listed(workload=unique, since=vague["submitted_at"]) == [vague["id"]]
    assert api.listed(workload=unique, since=vague["submitted_at"].replace("Z", "+05:00")) == [vague["id"], lost["id"]]
    assert api.listed(workload=unique, host="node0") == []
    assert api.listed(workload=unique, host="node07", cause="gpu_lost") == [lost["id"]]
    assert api.listed(workload=unique, host="node07", cause="healthy") == []


def test_since_takes_a_zone_as_it_is_typed_into_a_url(api, unique):
    run = api.diagnosed(JOB, workload=unique)
    for zone, count in (("+02:00", 1), ("-02:00", 0)):
        since = run["submitted_at"].replace("Z", zone)
        assert len(api.get(f"/api/runs?workload={unique}&since={since}").json()["items"]) == count


def test_the_docs_page_lists_every_route_under_the_pages_policy(api):
    page = api.get("/docs").raise_for_status().text
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        assert all(f"{method.upper()} {path}<" in page for method in methods)
    assert all(f"<code>{name}</code>" in page for name in ("wait", "idempotency-key", "files", "since"))
    assert "default-src 'none'" in api.get("/docs").headers["content-security-policy"]


def test_a_deleted_run_is_gone_for_good(api, unique):
    run_id = api.diagnosed(JOB, workload=unique, key=unique)["id"]
    path = f"/api/runs/{run_id}"
    assert_every_quote_opens(api, api.ended(run_id))
    assert api.delete(path).status_code == 204
    for response in (api.get(path), api.get(f"{path}/events"), api.delete(path), api.upload(JOB, to=run_id)):
        assert run_id in problem(response, 404)
    assert "deleted" in problem(api.upload(JOB, workload=unique, key=unique), 410)
    assert api.listed(workload=unique) == []


@pytest.mark.drill
def test_ten_thousand_files_in_one_request(api):
    run = api.diagnosed(JOB | {f"node{number}/output-of-rank.txt": b"hello\n" for number in range(10_000)})
    assert (run["cause"], len(run["inputs"])) == ("gpu_lost", 10_000 + len(JOB))


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads the peak memory from /proc")
@pytest.mark.drill
def test_memory_does_not_grow_with_the_upload(api, deployment):
    def peak_mb():
        status = Path(f"/proc/{deployment.processes[0].child.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    api.diagnosed(JOB)
    before = peak_mb()
    run = api.diagnosed({"core": io.BytesIO(bytes(200 << 20))} | JOB)
    assert peak_mb() - before < 100
    api.delete(f"/api/runs/{run['id']}")


def test_odd_text_is_kept_or_replaced_but_never_fatal(api, unique):
    odd = f"a\0b \u202e😀 %_'\" {unique}"
    files = {
        name: content.replace(b"fallen off the bus", b"fallen off the bus \xff\0") for name, content in JOB.items()
    }
    run = api.diagnosed(files | {"../../etc/é😀.log": b"hello"}, name=odd, workload=odd, labels=f"{odd}={odd}")
    assert (run["cause"], run["labels"], run["name"]) == ("gpu_lost", {odd: odd}, odd.replace("\0", "\ufffd"))
    assert "etc/é😀.log" in [state["file"] for state in run["inputs"]]
    assert api.listed(workload=odd) == [run["id"]]
    assert api.listed(host=odd, job_id=odd) == []
