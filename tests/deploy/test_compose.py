"""The compose file's own commands, run as plain processes."""

import re
import shutil
import subprocess
from contextlib import suppress

import httpx
import pytest
import yaml
from typer.testing import CliRunner

from rankscope.cli import app
from rankscope.server import process
from tests.deploy.manifests import DEPLOY
from tests.servers import ROLES, Process, free_port

# With no variable set, each has its default.
SERVICES = yaml.safe_load(re.sub(r"\$\{\w+:-(.*?)\}", r"\1", (DEPLOY.parent / "docker-compose.yml").read_text()))[
    "services"
]


@pytest.mark.parametrize("role", ROLES)
def test_each_service_takes_its_command_and_variables(role, monkeypatch):
    started, service = [], SERVICES[role]
    monkeypatch.setattr(process, "run", started.append)
    variables = {name: value or "" for name, value in service["environment"].items()}
    result = CliRunner().invoke(app, service["command"], env=variables)
    assert result.exit_code == 0, result.output
    [settings] = started
    assert (settings.role, settings.token, settings.retention_days) == (role, None, None)
    assert settings.grace_s < int(service["stop_grace_period"].removesuffix("s"))
    if role == "api":
        assert settings.own_names == ("0.0.0.0", "api")


def test_nats_syncs_every_write_where_it_can_and_starts_anyway(tmp_path):
    if not (program := shutil.which("nats-server") or shutil.which("/usr/sbin/nats-server")):
        pytest.skip("needs nats-server as a program")
    port = free_port()
    script = SERVICES["nats"]["entrypoint"][-1].replace("/tmp/", "./").replace('"/data"', '"./data"')
    script = script.replace("8222", f"{port} -a 127.0.0.1 -p {free_port()}").replace("nats-server", program)

    def settings():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/varz", trust_env=False).json()["jetstream"].get("config")

    with Process(["sh", "-c", script], tmp_path / "log", cwd=tmp_path) as nats:
        syncs = nats.wait_for(settings).get("sync_always", False)
    assert syncs == ("v2.9." not in subprocess.run([program, "-v"], capture_output=True, text=True).stdout)
