"""The flags of `serve` in each role, up to where the server would start."""

import os

import pytest
from typer.testing import CliRunner

from rankscope.cli import app
from rankscope.server import process

STORES = "--nats-url nats://127.0.0.1:1 --database-url postgresql://127.0.0.1:1"
HOOK = "http://127.0.0.1:1/s3cr3t"


@pytest.fixture
def serve(monkeypatch):
    """Gives the settings that it would run with, or its refusal."""
    started = []
    monkeypatch.setattr(process, "run", started.append)
    for name in [name for name in os.environ if name.startswith("RANKSCOPE_")]:
        monkeypatch.delenv(name)

    def settings_or_refusal(arguments):
        done = CliRunner().invoke(app, f"serve {arguments}")
        assert done.exit_code == (0 if started else 2), done.output
        return started.pop() if started else done.output

    return settings_or_refusal


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ingest", "needs RANKSCOPE_NATS_URL (--nats-url) and RANKSCOPE_DATABASE_URL"),
        ("--nats-url nats://127.0.0.1:1", "set RANKSCOPE_DATABASE_URL"),
        (f"guardian {STORES} --notify {HOOK}", "not for guardian"),
        (f"api {STORES} --kubernetes", "not for api"),
        (f"diagnose {STORES} --prometheus {HOOK}", "not for diagnose"),
        (f"ingest {STORES} --guard slurm", "the guardian's flags are for"),
        ("--enforce", "the guardian's flags are for"),
        ("--notify 127.0.0.1/s3cr3t", "--notify needs a URL"),
        ("--dcgm http://127.0.0.1:1/?key=s3cr3t", "--dcgm takes NODE=URL"),
        ("--interval nan", "--interval needs"),
        ("--exporter-namespace monitoring", "--exporter-namespace goes with --kubernetes"),
        ("--kubernetes --exporter-namespace a,b", "'a,b' cannot be one"),
        ("--kubernetes --namespace ''", "'' cannot be one"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(serve, arguments, words):
    refusal = serve(arguments)
    assert words in refusal and "s3cr3t" not in refusal


def test_one_environment_serves_every_role(serve, monkeypatch):
    monkeypatch.setenv("RANKSCOPE_NOTIFY", HOOK)
    roles = ("", "ingest", "api", "guardian")
    assert [serve(f"{role} {STORES}").collecting.notify for role in roles] == [HOOK, HOOK, None, None]
