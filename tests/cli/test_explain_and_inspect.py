import json
from pathlib import Path

from typer.testing import CliRunner

from rankscope.cli import app

ROOT = Path(__file__).parents[2]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_explain_prints_the_rule_s_docstring():
    assert "Not this when" in run("explain", "GPU-lost").stdout
    assert "gpu_stopped_answering" in json.loads(run("explain", "gpu_lost", "--format", "json").stdout)["rules"]


def test_explain_knows_xids():
    assert "gpu_lost" in run("explain", "xid79").stdout


def test_an_unknown_cause_gets_a_suggestion():
    done = run("explain", "gpu_lots")
    assert done.exit_code == 2
    assert "Did you mean gpu_lost" in done.stderr
    assert "Did you mean gpu_out_of_memory or host_out_of_memory?" in run("explain", "OOM").stderr


def test_the_page_of_causes_is_current():
    expected = run("explain", "--format", "markdown").stdout
    assert (ROOT / "docs/causes.md").read_text() == expected, (
        "run: rankscope explain --format markdown > docs/causes.md"
    )


def test_inspect_shows_formats_hosts_and_facts():
    files = json.loads(run("inspect", ROOT / "examples/gpu-lost", "--format", "json").stdout)["inputs"]
    assert files[1] == {
        "file": "node07/dmesg.txt",
        "state": "read",
        "formats": ["kernel-log"],
        "reason": None,
        "hosts": ["node07"],
        "facts": {"xid": 1},
    }
    assert "hosts:   node06 and node07" in run("inspect", ROOT / "examples/gpu-lost").stdout
