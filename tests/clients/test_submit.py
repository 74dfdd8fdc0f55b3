import gzip
import random
import shutil

import pytest

from rankscope.client.uploads import LARGEST_BINARY_BYTES, file_parts
from rankscope_bundle.sources import find_sources
from tests.bundle.packing import LOG, write
from tests.clients.commands import JOB, Client
from tests.servers import Deployment, free_port


def test_waiting_prints_and_exits_as_diagnose_does(client):
    online, offline = client.run("submit", JOB, "--wait"), client.run("diagnose", JOB)
    assert (online.returncode, online.stdout) == (1, offline.stdout)


def test_the_run_holds_the_offline_report_whatever_the_files_are_called(client, tmp_path):
    job = shutil.copytree(JOB, tmp_path / "job")
    write(
        job, {"n\u00f6de 1/a;b%20.log": b"x\n", 'say "hi".log': b"x\n", "old.gz": gzip.compress(b"x\n"), "empty": b""}
    )
    run = client.json("submit", job, "--wait", "--name", "n", "--workload", "w", "--label", "a=b=c", "--label", "{=")
    assert (run["name"], run["workload"], run["labels"]) == ("n", "w", {"a": "b=c", "{": ""})
    offline = client.json("diagnose", job)
    assert {key: run[key] for key in offline} == offline


def test_more_evidence_gives_a_new_revision(client):
    first = client.run("submit", "-", input="nothing of note\n")
    assert first.returncode == 0
    run = client.json("submit", JOB, "--run", first.stdout.strip(), "--wait")
    assert run["verdict"]["cause"] == "gpu_lost"
    assert {"stdin", "node07/dmesg.txt"} <= {entry["file"] for entry in run["inputs"]}


@pytest.mark.drill
def test_ten_thousand_files_need_few_descriptors(client, tmp_path):
    write(tmp_path, {f"rank{rank}.log": b"x\n" for rank in range(10_000)})
    assert len(client.json("submit", tmp_path, "--wait")["inputs"]) == 10_000


def test_an_unreadable_file_is_reported_and_the_rest_is_sent(client, tmp_path):
    (tmp_path / "gone").symlink_to("nowhere")
    assert client.error("submit", tmp_path) == "rankscope: gone: it links to a file that does not exist\n"
    done = client.run("submit", write(tmp_path, {"a.log": b"x\n"}), "--wait")
    assert done.returncode == 3
    assert "gone: it links to a file that does not exist; it is not sent" in done.stderr


def test_a_run_that_fails_exits_2_with_the_reason(client, tmp_path):
    done = client.run("submit", write(tmp_path, {"a.gz": b"\x1f\x8b\x08"}), "--wait")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith("a.gz: the gzip file is cut off\n")


@pytest.mark.parametrize(
    ("start", "whole"),
    [(random.Random(0).randbytes(9999), False), (LOG, True), (gzip.compress(LOG), True)],
    ids=["checkpoint", "log", "archive"],
)
def test_of_large_files_only_a_binary_is_cut_short(tmp_path, start, whole):
    with (tmp_path / "large").open("wb") as file:
        file.write(start)
        file.truncate(LARGEST_BINARY_BYTES + 1)
    warnings = []
    [(_, (_, part, _))] = file_parts(find_sources([tmp_path]), warnings.append)
    sent = sum(map(len, iter(lambda: part.read(1 << 20), b"")))
    assert (sent, len(warnings)) == ((LARGEST_BINARY_BYTES + 1, 0) if whole else (1 << 20, 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--run", "absent"], "there is no run absent (HTTP 404)"),
        (["--run", "x", "--name", "n"], "--run adds files"),
        (["--label", "bare"], "--label takes KEY=VALUE"),
        (["--format", "html"], "--format html needs --wait"),
        (["/no/such/path"], "/no/such/path: no such file or directory"),
        (["--url", "http://127.0.0.1:port"], "is not a server's address"),
    ],
)
def test_a_mistake_is_one_line(client, arguments, message):
    assert message in client.error("submit", JOB, *arguments)


def test_no_server_is_one_line_without_the_password():
    address = f"127.0.0.1:{free_port()}"
    for command in (["submit", JOB], ["runs"], ["events", "--follow"]):
        assert f"cannot reach a server at http://{address} " in Client(f"http://me:pw@{address}").error(*command)


def test_the_token_comes_from_the_environment(tmp_path):
    big = write(tmp_path / "job", {"a.log": LOG * 20})  # refused while it is still being sent
    with Deployment(tmp_path, token="sesame") as server:
        assert "set RANKSCOPE_TOKEN" in Client(server.url).error("submit", big)
        assert "set RANKSCOPE_TOKEN" in Client(server.url, "wrong").error("events", "--follow")
        assert Client(server.url, "sesame").run("submit", JOB, "--wait").returncode == 1
