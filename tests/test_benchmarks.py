"""The benchmarks run, and notice a wrong answer. No figure is judged here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.bench import LOST_GPU, Bench, diagnosing
from benchmarks.inputs.copies import write_copies
from benchmarks.inputs.hung_job import write_logs
from benchmarks.measure import Failed, run
from benchmarks.rows.growth import imported_by
from benchmarks.table import Result, print_table

ROOT = Path(__file__).parent.parent


def benchmark(work, *rows):
    command = [sys.executable, "-m", "benchmarks", *rows, "--small", "--repeats=1", "--format=json", "--work", work]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_row_is_measured_and_one_that_cannot_be_says_why(tmp_path):
    code, (real, dumps) = benchmark(tmp_path, "real", "dumps")
    assert (code, real["outcome"], real["ours"]) == (2, "failed", "this row needs --logs DIR")
    assert dumps["outcome"] in ("met", "short")
    assert dumps["ratio"] == dumps["figures"]["our_wall_s"] / dumps["figures"]["peer_wall_s"]


@pytest.mark.usefixtures("postgres_url", "nats_url")  # skips where there are no servers
@pytest.mark.drill
def test_the_services_are_measured(tmp_path):
    code, (rate, cpu, disk) = benchmark(tmp_path, "throughput")
    assert (code, rate["figures"]["runs_per_s"] > 0, disk["figures"]["NATS"] > 0) == (0, True, True)
    assert cpu["figures"].keys() >= {"api", "ingest", "diagnose", "advisor"}


def test_an_input_is_made_once_for_its_arguments(tmp_path):
    bench, made = Bench(tmp_path, repeats=1), []

    def write(out, size):
        made.append(size)

    assert bench.input(write, 1) == bench.input(write, 1) != bench.input(write, 2)
    assert made == [1, 2]


@pytest.mark.parametrize("other", [{"with_xid": False}, {"culprit": 12}])
def test_a_wrong_cause_or_culprit_gives_no_figure(tmp_path, other):
    write_logs(tmp_path, 16, **other)
    with pytest.raises(Failed, match="should be gpu_lost"):
        diagnosing(tmp_path, LOST_GPU)(False)


def test_memory_is_the_sum_over_a_process_and_its_children():
    hold = "import os, time; child = os.fork(); held = b'x' * 50_000_000; os.wait() if child else time.sleep(1)"
    assert run([sys.executable, "-c", hold], watch_memory=True).peak_mb > 100


def test_each_copy_of_real_logs_has_hosts_of_its_own(tmp_path):
    (tmp_path / "logs/gpu1").mkdir(parents=True)
    line = "{host}:7:7 [0] NCCL INFO NCCL version 2.27.7+cuda12.8 beside gpu10\n"
    (tmp_path / "logs/gpu1/train.log").write_text(line.format(host="gpu1"))
    write_copies(tmp_path / "out", tmp_path / "logs", 2 * len(line))
    copies = {path.parent.name: path.read_text() for path in tmp_path.glob("out/*/*/train.log")}
    assert copies == {host: line.format(host=host) for host in ("c0-gpu1", "c1-gpu1")}


def test_an_error_stays_in_its_cell_of_the_table(capsys):
    print_table([("logs", Result("", "rg exited with 2: a|b\nc", outcome="failed"))], "markdown")
    assert [line.count("|") for line in capsys.readouterr().out.splitlines()] == [8, 8, 8]


def test_diagnose_imports_no_server_library():
    imported = imported_by("diagnose", str(ROOT / "examples/gpu-lost"))
    assert "rankscope_diagnose" in imported
    assert not imported & {"fastapi", "sqlalchemy", "nats", "plotly"}
