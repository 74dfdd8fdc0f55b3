"""Bombs, NULs and half characters, on each backend. One of them is real Postgres."""

import json

import pytest

from tests.bundle.packing import tar_of
from tests.drills import further
from tests.dumps import dump
from tests.limits import bombs
from tests.server.calls import JOB
from tests.viewing import BROWSER

ODD = "a\0\ud800b"


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        further(lambda: bombs.stream_of("zstd", 10 * bombs.GB, b"some words\n"), "more than 4,000 times its size"),
        (bombs.overlapping_zip, "its files overlap"),
        (bombs.xz_with_giant_window, "more than 128 MiB of memory"),
    ],
    ids=["zstd", "zip", "xz"],
)
@pytest.mark.quick_on("embedded")
def test_a_bomb_fails_its_run_and_the_next_is_served(api, make, reason):
    run = api.ended(api.upload({"bomb": make()}, wait=0).json()["id"])
    assert run["status"] == "failed" and "bomb: " in run["error"] and reason in run["error"]
    assert api.diagnosed(JOB)["verdict"]["cause"] == "gpu_lost"


def test_a_refused_file_shows_beside_the_diagnosis_of_the_others(api):
    run = api.diagnosed(JOB | {"bomb": bombs.tar_that_claims(300 * bombs.GB)})
    assert run["verdict"]["cause"] == "gpu_lost"
    assert ["200 GB" in its["reason"] for its in run["inputs"] if its["state"] == "failed"] == [True]


def test_nuls_and_half_characters_anywhere_are_stored_and_served(api, unique):
    odd = json.dumps(ODD)[1:-1]
    journal = (
        f'{{"__REALTIME_TIMESTAMP":"1774714001000000","_HOSTNAME":"{odd}",'
        f'"MESSAGE":"NVRM: Xid (PCI:0000:c3:00): 79, name={odd}, GPU has fallen off the bus."}}\n'
    )
    files = {
        "journal.json": journal.encode(),
        "trace_0": json.dumps(dump(f"{ODD}:{ODD}?", groups={ODD: range(2)})).encode(),
        "hosts.json": json.dumps([{"ssh": ODD, "ips": [], "rdma": [None]}]).encode(),
        "pod.yaml": b'apiVersion: v1\nkind: Pod\nmetadata:\n  name: "p\\0"\nspec:\n  nodeName: "n\\0"\nstatus:\n  phase: Failed\n',
        "more.tar": tar_of({"n\u00e9\0x\udcff/dmesg.txt": b"[ 1.000000] NVRM: Xid (PCI:0000:c3:00): 48, \0 DBE\n"}),
    }
    run = api.diagnosed(files, name=b"a\0\xed\xa0\x80", workload=f"{unique}\0", labels="k\0=v\0")
    assert run["status"] == "done" and [its["state"] for its in run["inputs"]] == ["read"] * len(files)
    assert run["verdict"]["cause"] == "gpu_lost" and run["verdict"]["culprits"][0]["host"] == "a?b"
    assert api.listed(workload=f"{unique}\0") == [run["id"]] and api.listed(host="\0") == []
    for path in ("/api/runs/{}/report", "/api/runs/{}/events", "/api/runs/{}/deltas", "/runs/{}", "/api/nodes", "/"):
        assert api.get(path.format(run["id"]), headers=BROWSER).status_code == 200, path
    assert api.upload(files, labels=json.dumps({ODD: ODD})).status_code == 422
    raised = api.diagnosed({"out.log": b"Traceback (most recent call last):\nValue\0Error: \xed\xa0\x80\0 bad\n"})
    assert raised["verdict"]["cause"] == "application_error"
