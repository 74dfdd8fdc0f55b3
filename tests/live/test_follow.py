import gzip
import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from rankscope.following.mirror import Mirror
from rankscope.following.pacing import Pacing
from rankscope.offline import report_on
from tests.clients.commands import Client
from tests.server.calls import JOB_LOG, KERNEL_LOGS, Api
from tests.servers import PATIENCE_S, Rankscope, eventually, free_port

LINES = JOB_LOG["slurm-7310.out"].splitlines(keepends=True)
RUNNING, REST = b"".join(LINES[:15]), b"".join(LINES[15:])
TRACEBACK = b"""[rank5]: Traceback (most recent call last):
[rank5]:   File "/app/train.py", line 88, in <module>
[rank5]:     loss = batch["labels"]
[rank5]: KeyError: 'labels'"""


def append(path, data):
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def mirror_of(tmp_path_factory):
    def mirror_of(path, warn=print):
        mirror = Mirror([str(path)], tmp_path_factory.mktemp("mirror"), warn)

        def contents(**options):
            mirror.refresh(**options)
            return {source.name: source.path.read_bytes() for source in mirror.sources}

        return contents

    return mirror_of


class Following:
    def __init__(self, child, said):
        self.child, self.said = child, said

    def wait_for(self, pattern):
        def found():
            assert self.child.poll() is None, self.said.read_text()
            return re.search(pattern, self.said.read_text())

        return eventually(found, pattern)

    def end(self, number):
        self.child.send_signal(number)
        output, _ = self.child.communicate(timeout=PATIENCE_S)
        assert output, self.said.read_text()
        return json.loads(output), self.child.returncode


@contextmanager
def following(url, path, folder):
    client, said = Client(url), folder / "said"
    command = client.command("submit", "--follow", path, "--format", "json")
    with (
        said.open("w") as errors,
        subprocess.Popen(command, env=client.environment, stdout=subprocess.PIPE, stderr=errors) as child,
    ):
        try:
            yield Following(child, said)
        finally:
            child.kill()


def assert_is_as_offline(run, *paths):
    offline = report_on(paths).model_dump(mode="json")
    assert [run[part] for part in ("verdict", "findings", "inputs")] == [
        offline[part] for part in ("verdict", "findings", "inputs")
    ]


def test_half_a_line_waits_for_its_end(logs, mirror_of):
    append(logs / "a.log", b"one\ntw")
    contents = mirror_of(logs)
    assert contents() == {"a.log": b"one\n"}
    append(logs / "a.log", b"o\n10%\r20")
    assert contents() == {"a.log": b"one\ntwo\n10%\r"}
    assert contents(to_the_end=True) == {"a.log": b"one\ntwo\n10%\r20"}


@pytest.mark.parametrize("new", [b"x\n", b"more than there was before\n", b""])
def test_a_truncated_file_is_read_again(logs, mirror_of, new):
    append(log := logs / "a.log", b"one\ntwo\n")
    contents = mirror_of(log, (warnings := []).append)
    contents()
    log.write_bytes(new)
    assert contents() == {"a.log": new} and len(warnings) == 1


def test_rotated_parts_are_kept_but_not_those_of_earlier_jobs(logs, mirror_of):
    append(logs / "a.log.1", b"last week\n")
    os.utime(logs / "a.log.1", (0, 0))
    append(log := logs / "a.log", b"one\n")
    contents = mirror_of(log)
    assert contents() == {"a.log": b"one\n"}
    (logs / "a.log.1").rename(logs / "a.log.2")
    append(log.rename(logs / "a.log.1"), b"two\n")
    assert contents() == {"a.log.1": b"one\ntwo\n"}
    append(log, b"three\n")
    append(logs / "a.log.1.gz", packed := gzip.compress(b"one\ntwo\n"))
    (logs / "a.log.1").unlink()
    assert contents() == {"a.log": b"three\n", "a.log.1.gz": packed}


@pytest.mark.parametrize(("has_news", "most_uploads", "most_copies"), [(False, 50, 6), (True, 160, 55)])
def test_a_day_costs_a_few_copies_of_its_log_even_if_the_verdict_never_rests(has_news, most_uploads, most_copies):
    pacing, sent_at = Pacing(), []
    for now_s in range(86_400):
        if pacing.is_due(now_s, has_news):
            pacing.note_upload(now_s, has_news)
            sent_at.append(now_s)
    assert 30 < len(sent_at) <= most_uploads and sum(sent_at) / 86_400 <= most_copies
    assert has_news or pacing.is_due(sent_at[-1] + 1, True)


def test_a_folder_is_revised_as_it_grows_and_ends_as_diagnose_does(server_url, logs, tmp_path):
    with following(server_url, logs, tmp_path) as follower:
        append(logs / "slurm-7310.out", RUNNING + REST[:90])
        follower.wait_for(r"revision 1: inconclusive \(low confidence\).*may be running")
        append(logs / "slurm-7310.out", REST[90:])
        for name, content in KERNEL_LOGS.items():
            append(logs / name, content)
        follower.wait_for(r"gpu_lost \(high")
        run, code = follower.end(signal.SIGINT)
    assert code == 1
    assert_is_as_offline(run, logs)


@pytest.mark.drill
def test_an_outage_a_rotation_and_a_cut_traceback_lose_nothing(logs, tmp_path):
    port, log, cut = free_port(), logs / "train.log", TRACEBACK.index(b"[rank5]:     loss")
    append(log, RUNNING + TRACEBACK[:cut])
    with following(f"http://127.0.0.1:{port}", log, tmp_path) as follower:
        with Rankscope(tmp_path, port=port):
            follower.wait_for("revision 1")
        told = follower.said.read_text().count("trying again")
        append(log, TRACEBACK[cut:] + b"\n")
        log.rename(logs / "train.log.1")
        append(log, b"srun: error: node07: task 1: Exited with exit code 1")
        follower.wait_for(rf"(?s)(trying again.*){{{told + 1}}}")
        with Rankscope(tmp_path, port=port) as server, Api(server.ready().url) as api:
            run, code = follower.end(signal.SIGTERM)
            assert api.listed() == [run["id"]]
    assert code == 1 and "KeyError" in run["verdict"]["summary"]
    assert_is_as_offline(run, log, logs / "train.log.1")


@pytest.mark.drill
def test_it_ends_when_idle_and_a_restart_replaces_what_was_sent(server_url, logs):
    append(log := logs / "train.log", RUNNING)
    client = Client(server_url)
    first = client.run("submit", "--follow", log, "--idle", 0, "--format", "json")
    assert first.returncode == 3
    append(log, TRACEBACK)
    assert_is_as_offline(
        client.json("submit", "--follow", log, "--idle", 0, "--run", json.loads(first.stdout)["id"]), log
    )
    assert "no pipe" in client.error("submit", "--follow", "-")
