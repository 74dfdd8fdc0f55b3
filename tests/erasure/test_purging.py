"""Nothing of a deleted run can be found again, by anyone who can read every byte."""

import json
import random
import sys
import uuid

import pytest

from tests.erasure.site import rankscope
from tests.server.calls import lost_gpu
from tests.servers import eventually, postgres_rows


def assert_gone_from(site, *markers):
    try:
        eventually(lambda: not site.places_with(*markers))
    except AssertionError:
        pytest.fail(f"it is still in {site.places_with(*markers)}")


class Marked:
    """A run with a word of its own in a file's name and text, a quoted line, its name, its labels and a correction."""

    def __init__(self, site, day, host):
        self.site, self.marker = site, uuid.uuid4().hex
        api, files = site.apis[0], lost_gpu(day, host)
        kernel_log = files.pop(f"{host}07/dmesg.txt").replace(b"name=<unknown>", f"name={self.marker}".encode())
        self.file = f"{host}07/dmesg-{self.marker}.txt"
        files |= {self.file: kernel_log, "large.txt": f"{self.marker}\n".encode() * 20_000}  # of several chunks
        labels = json.dumps({"owner": self.marker})
        self.report = api.diagnosed(files, name=self.marker, labels=labels, workload="erasure")
        self.id = self.report["id"]
        assert self.marker in self.report["verdict"]["evidence"][0]["text"]

    def look(self):
        """Leaves the file in the viewer of every replica, and returns their copies."""
        before = self.site.unnamed_files()
        for api in self.site.apis:
            assert f"name={self.marker}" in api.get(f"/runs/{self.id}/file", params={"name": self.file}).text
        return self.site.unnamed_files() - before

    def assert_is_stored(self):
        places = " ".join(self.site.places_with(self.marker))
        expected = ["table runs", "diagnosis.completed", "$O.", ".blk"] if self.site.nats else ["tables", "/blobs/"]
        assert [kind for kind in expected if kind not in places] == []

    def assert_is_gone(self):
        assert_gone_from(self.site, self.marker)
        for api in self.site.apis:
            routes = [f"/api/runs/{self.id}{part}" for part in ("", "/events", "/report", "/playbook", "/deltas")]
            routes += [f"/runs/{self.id}", f"/runs/{self.id}/file?name={self.file}"]
            assert {api.get(route).status_code for route in routes} == {404}


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at /proc")
@pytest.mark.quick_on("cluster")
def test_delete_leaves_nothing_of_a_run_and_all_of_the_next(site):
    api, run = site.apis[-1], Marked(site, 12, "del")
    later = Marked(site, 14, "del")
    assert [failure["run_id"] for failure in later.report["earlier_failures"]] == [run.id]
    api.put("/api/baselines/erasure", json={"run_id": run.id})
    api.post(f"/api/runs/{run.id}/correction", json={"reason": run.marker}).raise_for_status()
    copies = run.look()
    assert len(copies) >= len(site.servers)
    run.assert_is_stored()

    refused = rankscope("delete", run.id, "mistyped", "--url", api.base_url)
    assert (refused.exit_code, api.get(f"/api/runs/{run.id}").status_code) == (2, 200)
    assert "there is no run mistyped" in refused.output
    deleted = rankscope("delete", run.id, run.id, "--url", api.base_url, "--format", "json")
    assert json.loads(deleted.stdout) == {"deleted": [run.id]}

    run.assert_is_gone()
    eventually(lambda: not copies & site.unnamed_files(), "every viewer to let go")
    with api.following(**{"Last-Event-ID": "0"}) as events:
        for event in events:
            if event["data"]["subject"] == run.id:
                assert event["event"] == "run.deleted"
                break
    later.assert_is_stored()
    later.look()


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at /proc")
@pytest.mark.quick_on("embedded")
def test_a_replay_brings_no_run_back_and_retention_leaves_nothing(site):
    api, deleted, kept = site.apis[0], Marked(site, 16, "rep"), Marked(site, 18, "rep")
    api.delete(f"/api/runs/{deleted.id}").raise_for_status()
    site.stop()
    if site.nats:
        for statement in ("DROP SCHEMA public CASCADE", "CREATE SCHEMA public"):
            postgres_rows(site.database_url, statement)
    for path in site.data.glob("tables.db*"):
        path.unlink()

    replayed = rankscope("replay", *site.storage)
    assert replayed.exit_code == 0, replayed.output
    assert site.places_with(deleted.marker) == []
    kept.assert_is_stored()

    site.start("--retention-days=0.00001")
    try:
        kept.assert_is_gone()
        deleted.assert_is_gone()
        after_the_start = site.apis[0].upload({"a.log": b"NCCL version 2.26.2\n"}, wait=0).json()["id"]
        eventually(lambda: site.apis[0].get(f"/api/runs/{after_the_start}").status_code == 404)
        assert not any("is tried again" in server.output for server in site.servers)
    finally:
        site.stop()


@pytest.mark.drill
def test_nothing_is_left_among_many_runs_that_come_and_go(site):
    """Rows move between pages as a table grows, and NATS fills and rewrites its blocks."""
    api, chance, alive, gone = site.apis[0], random.Random(0), {}, []
    for number in range(80):
        marker = f"{chance.getrandbits(64):016x}"
        files = {name: text.replace(b"name=<unknown>", marker.encode()) for name, text in lost_gpu(12).items()}
        files["large.txt"] = f"{marker}\n".encode() * chance.randrange(20_000)
        alive[api.upload(files, name=marker, workload="many", wait=60 * (number % 3)).json()["id"]] = marker
        if number % 2:
            gone.append(alive.pop(run_id := chance.choice(list(alive))))
            site.apis[-1].delete(f"/api/runs/{run_id}").raise_for_status()
    assert {api.ended(run_id)["status"] for run_id in alive} == {"done"}
    assert_gone_from(site, *gone)
    assert all(marker in api.get(f"/runs/{id}/file?name=node07/dmesg.txt").text for id, marker in alive.items())
