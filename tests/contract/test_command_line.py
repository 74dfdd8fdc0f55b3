"""The promised commands, flags and variables exist, and commands that share a flag agree on it."""

import json
import subprocess
import sys

import pytest

from tests.contract.promised import COMMAND_LINES, FLAGS, REPORT, VARIABLES, WITHOUT_A_RESULT, missing_keys
from tests.contract.surface import COMMANDS, options_of, refusal_of
from tests.server.calls import EXAMPLE


@pytest.mark.parametrize("name", FLAGS)
def test_a_command_has_its_flags(name):
    assert set(FLAGS[name].split()) <= set(options_of(COMMANDS[name]))


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_a_command_takes_its_arguments(line):
    assert refusal_of(line.split()) is None


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - WITHOUT_A_RESULT))
def test_every_command_with_a_result_takes_json(name):
    assert "--format" in options_of(COMMANDS[name])
    assert "--format" not in (refusal_of([*name.split(), "--format", "json"]) or "")


@pytest.mark.parametrize("flag", VARIABLES)
def test_a_variable_stands_for_its_flag_in_every_command(flag):
    assert {options[flag].envvar for options in map(options_of, COMMANDS.values()) if flag in options} == {
        VARIABLES[flag]
    }


def test_a_short_flag_means_one_thing():
    short = {(flag, one.opts[0]) for command in COMMANDS.values() for flag, one in options_of(command).items()}
    assert {pair for pair in short if not pair[0].startswith("--")} == {("-f", "--follow")}


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["diagnose", EXAMPLE, "--workers", "2"], 1), (["simulate", "--scenario", "gpu_lost", "--gpus", "8"], 0)],
)
def test_the_report_has_its_keys_and_is_alone_on_stdout(arguments, code):
    done = subprocess.run([sys.executable, "-m", "rankscope", *arguments, "--format", "json"], capture_output=True)
    assert (done.returncode, missing_keys(json.loads(done.stdout), REPORT)) == (code, [])
