"""Installs rankscope as a user would, and runs it far from the checkout. It downloads, so it needs `-m packaging`."""

import json
import os
import shutil
import subprocess
import venv
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.servers import PATIENCE_S, Process, free_port

pytestmark = pytest.mark.packaging
CHECKOUT = Path(__file__).parents[1]
PAGES = "rankscope_report/pages"


def built_wheel(pip, folder):
    subprocess.run([pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, CHECKOUT], check=True)
    return next(folder.glob("rankscope-*.whl"))


def last_commit(_pip, _folder):
    return f"git+{CHECKOUT.as_uri()}"


def test_a_wheel_holds_every_template_and_static_file(tmp_path):
    library = CHECKOUT / "libs/report"
    files = (file for kind in ("templates", "static") for file in (library / PAGES / kind).rglob("*.*"))
    wanted = {file.relative_to(library).as_posix() for file in files}
    assert {f"{PAGES}/templates/run/verdict.html", f"{PAGES}/static/base.js"} <= wanted
    venv.create(tmp_path / "venv", with_pip=True, symlinks=True)
    with zipfile.ZipFile(built_wheel(tmp_path / "venv/bin/pip", tmp_path)) as wheel:
        assert wanted <= set(wheel.namelist())


@pytest.mark.parametrize("package", [built_wheel, last_commit])
def test_an_install_diagnoses_and_serves(package, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("RANKSCOPE_", "PYTHONPATH"))]:
        monkeypatch.delenv(name)
    venv.create(tmp_path / "venv", with_pip=True, symlinks=True)
    pip, rankscope = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/rankscope"
    subprocess.run([pip, "install", "--quiet", "--no-compile", package(pip, tmp_path)], check=True)
    shutil.copytree(CHECKOUT / "examples/gpu-lost", tmp_path / "job")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")

    def output(*arguments):
        done = subprocess.run([rankscope, *arguments], capture_output=True, encoding="utf-8", timeout=PATIENCE_S)
        assert done.returncode == 1, done.stderr
        return done.stdout

    verdict = json.loads(output("diagnose", "job", "--format", "json"))["verdict"]
    assert verdict["cause"] == "gpu_lost"
    assert "node07" in output("diagnose", "job", "--format", "markdown")
    page = output("diagnose", "job", "--format", "html")
    assert all(part in page for part in ("node07", ".verdict {", "const rankscope"))  # a template, a style, a script
    subprocess.run([rankscope, "export", "site", "--scenario", "healthy"], check=True, timeout=PATIENCE_S)
    assert "plotly.js" in (tmp_path / "site/static/plotly.min.js").read_text(encoding="utf-8")

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with Process([rankscope, "serve", "--port", str(port), "--data", "data"], tmp_path / "serve.log") as server:
        server.wait_for(lambda: "listening on" in server.output)
        server.wait_for(lambda: httpx.get(f"{url}/readyz", timeout=PATIENCE_S).is_success)
        assert json.loads(output("submit", "job", "--wait", "--format", "json", "--url", url))["verdict"] == verdict
