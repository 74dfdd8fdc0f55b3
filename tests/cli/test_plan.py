import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rankscope.cli import app

EXAMPLE = Path(__file__).parents[2] / "examples/gpu-lost"
PARTS = pytest.mark.parametrize(("command", "part"), [("plan", "playbook"), ("agents", "council")])


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def printed(*arguments):
    return json.loads(run(*arguments, "--format", "json").stdout)


@PARTS
def test_it_prints_that_part_of_the_report_on_files(command, part):
    assert printed(command, EXAMPLE) == {part: printed("diagnose", EXAMPLE)[part]} != {part: []}


@PARTS
def test_it_takes_the_options_of_simulate(command, part):
    options = ("--scenario", "dataloader_bottleneck", "--gpus", 8, "--seed", 2, "--set", "loader_workers=1")
    assert printed(command, *options) == {part: printed("simulate", *options)[part]}


@pytest.mark.parametrize("command", ["plan", "agents"])
@pytest.mark.parametrize("form", [[], ["--markdown"]])
def test_it_exits_0_on_a_failed_job(command, form):
    done = run(command, EXAMPLE, *form)
    assert (done.exit_code, "node07" in done.stdout, done.stdout.startswith("#")) == (0, True, bool(form))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "either the paths"),
        ([EXAMPLE, "--scenario", "straggler"], "either the paths"),
        ([EXAMPLE, "--gpus", 8], "go with --scenario"),
        (["--scenario", "no_such"], "no_such"),
        (["no/such/folder"], "no such file"),
    ],
)
def test_a_bad_request_is_named(arguments, complaint):
    done = run("plan", *arguments)
    assert (done.exit_code, complaint in done.stderr) == (2, True)
