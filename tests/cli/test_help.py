"""`--help`, `--version`, and what a slip at the command line is told."""

import re
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from rankscope.cli import app
from rankscope.cli.help import summary_of
from tests.contract.manual import rankscope_calls
from tests.contract.surface import COMMANDS, options_of, refusal_of

# These have statuses of their own, which a script acts on.
WITH_EXIT_CODES = ["diagnose", "submit", "simulate", "plan", "agents", "compare", "collect", "launch", "probe run"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), prog_name="rankscope")


def help_of(name):
    done = run(*name.split(), "--help")
    assert done.exit_code == 0
    return done.stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_explains_itself_and_each_parameter(name):
    command, text = COMMANDS[name], help_of(name)
    assert re.fullmatch(r"[A-Z].{10,60}\.", summary_of(command)), "it must fit one line of the list of commands"
    assert [one.name for one in command.params if not one.hidden and not one.help] == []
    assert [flag for flag in options_of(command) if not re.search(rf"^  (\S+, )?{flag}\b", text, re.MULTILINE)] == []
    assert not re.search(r"<(bool|int|float|str|list|path)|DefaultPlaceholder|Default: None", text)


@pytest.mark.parametrize("name", ["", "rdma bandwidth", *COMMANDS])
def test_the_examples_parse(name):
    lines = [
        re.sub(r"\s+# .*", "", line) for line in help_of(name).splitlines() if re.match(r"  (.*\| )?rankscope ", line)
    ]
    assert lines or name not in WITH_EXIT_CODES
    assert {line: refusal for line in lines for call in rankscope_calls(line) if (refusal := refusal_of(call))} == {}


@pytest.mark.parametrize("name", WITH_EXIT_CODES)
def test_exit_codes_are_given(name):
    assert re.search(r"\b[Ee]xits?\s+(\d|as)", help_of(name))


def test_an_option_shows_its_choices_default_and_variable():
    text = " ".join(run("diagnose", "-h").stdout.split())
    assert "--format text|json|markdown|html How to print the report. Default: text." in text
    assert "Default: one for each core. Or set RANKSCOPE_WORKERS." in text
    assert "--into" not in help_of("collect")


def test_the_version():
    done = run("--version")
    assert (done.exit_code, done.stdout) == (0, f"rankscope {version('rankscope')}\n")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["diagnos"], "Did you mean 'diagnose'"),
        ([__file__], "put `diagnose` before it"),
        (["diagnose", "logs", "--json"], "Did you mean --format json?"),
        (["diagnose", "logs", "--format", "md"], "'--format': 'md' is not one of 'text'"),
        (["simulate"], "rankscope simulate --help"),
        (["diagnose", "a\x1b[2J\nb"], "rankscope: a\ufffd[2J\ufffdb: no such file"),
    ],
)
def test_a_slip_is_told_what_to_do(arguments, told):
    done = run(*arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert told in done.stderr
