import gzip
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rankscope
from tests import lines

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpu-lost"


def run(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "rankscope", "diagnose", *map(str, arguments)], capture_output=True, text=True, **options
    )


def test_the_example_reads_as_the_readme_shows():
    done = run(EXAMPLE, env=os.environ | {"COLUMNS": "110"})
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout in (EXAMPLE.parents[1] / "README.md").read_text()


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_closed_pipe_does_not_read_as_a_cause(form):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-u", "-m", "rankscope", "diagnose", EXAMPLE, "--format", form]
    with os.fdopen(writing, "wb") as closed:
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_json_has_the_contract_s_keys():
    report = json.loads(run(EXAMPLE, "--format", "json").stdout)
    assert report.keys() >= {"verdict", "findings", "inputs", "metrics", "health", "playbook", "council"}
    assert report["verdict"]["culprits"] == [
        {"rank": 6, "host": "node07", "gpu": 2, "nic": None, "pod": None, "pci": "0000:4c:00"}
    ]
    assert report["metrics"]["step_time_s"] == pytest.approx(3.306, rel=0.01)
    assert report["metrics"]["tokens_per_s"] is report["metrics"]["scaling_efficiency"] is None
    assert report == rankscope.diagnose(EXAMPLE).model_dump(mode="json")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("\n".join(lines.steps("10:00", "898")), 0),
        ("\n".join(lines.raises("0", "KeyError: 1")), 1),
        ("Lunch is at noon.", 3),
    ],
)
def test_exit_code_says_what_was_found_on_stdin(text, code):
    assert run("-", input=text).returncode == code


def test_bad_input_is_named_with_its_reason(tmp_path):
    (tmp_path / "empty").mkdir()
    whole = Path(shutil.make_archive(str(tmp_path / "logs"), "zip", EXAMPLE))
    whole.write_bytes(whole.read_bytes()[:200])
    cut = Path(shutil.make_archive(str(tmp_path / "logs"), "gztar", EXAMPLE))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (tmp_path / "job.gz").write_bytes(gzip.compress((EXAMPLE / "slurm-7310.out").read_bytes())[:-20])
    for name in ("missing", "empty", "logs.zip", "logs.tar.gz", "job.gz"):
        done = run(tmp_path / name)
        assert (done.returncode, done.stdout) == (2, "")
        assert name in done.stderr
        assert "Traceback" not in done.stderr


def test_a_broken_file_among_good_ones_is_listed(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "job")
    (tmp_path / "job" / "more.gz").write_bytes(b"\x1f\x8b\x08" + b"\xff" * 40)
    report = rankscope.diagnose(tmp_path / "job")
    assert report.verdict.cause == "gpu_lost"
    assert [(state.file, bool(state.reason)) for state in report.inputs if state.state == "failed"] == [
        ("more.gz", True)
    ]


def test_progress_shows_in_a_terminal_only():
    script = "import rankscope.cli.progress as p\np._QUIET_S = 0\nwith p.reading_progress() as advance:\n    advance and advance('big.log', 1000)"
    ours, theirs = pty.openpty()
    try:
        subprocess.run([sys.executable, "-c", script], stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"})
        assert b"big.log" in os.read(ours, 65536)
    finally:
        os.close(ours)
        os.close(theirs)
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""


def test_diagnose_loads_no_server_library():
    done = run(EXAMPLE, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rsplit("|", 1)[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "hyperscan" in loaded
    assert not loaded & {"fastapi", "sqlalchemy", "nats", "httpx"}


def test_any_text_prints_in_an_ascii_locale():
    text = "\n".join(lines.raises("0", "KeyError: 'caf\u00e9'")).replace("File ", "File\N{NO-BREAK SPACE}")
    done = run("-", input=text, encoding="utf-8", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 1
    assert "KeyError: 'caf\u00e9' (/app/train.py:40 in main)" in done.stdout
