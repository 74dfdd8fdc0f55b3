"""One job with markup in every name and a secret in its logs, followed through every page of the three sites."""

import re
import subprocess
import sys
from urllib.parse import quote, urldefrag, urlsplit

import pytest

from tests.browser import draw_charts
from tests.server.calls import JOB, Api
from tests.viewing import BROWSER

pytest_plugins = ["tests.browser"]

# With no space, so that readers take it as one name. A `<u>` is found however it gets into a page or a chart.
NAME = "<u>'\"%{x}\\&lt;#?שלום"
TEXT = f"</script></title>{NAME}\u202e{{{{7*7}}}}{'W' * 150}"
SECRET = "hunter2hunter2"
ODD = ("", "0", "-1", "nan", "1e308", "9" * 30, "9" * 5000, "\x00", "9999-12-31T23:59:59-23:00", f"{'9' * 18}-a", TEXT)


def hostile_job():
    ending = f" {TEXT} HF_TOKEN={SECRET}\n"
    files = {name.replace("node0", NAME): text.decode().replace("node0", NAME) for name, text in JOB.items()}
    files = {name: text.replace("mlx5_", NAME).replace("\n", ending) for name, text in files.items()}
    files[f"{NAME}.log"] = f"NCCL INFO NCCL_ALGO set by environment to {TEXT}\n" + "".join(
        f"step {step} | loss 2.1 | step_time 1.{step % 3}s{ending}" for step in range(1, 40)
    )
    return {name: text.encode() for name, text in files.items()} | {f"{NAME}.txt": TEXT.encode()}


@pytest.fixture(scope="module")
def api(server_url):
    with Api(server_url) as client:
        yield client


@pytest.fixture(scope="module")
def run_ids(api):
    described = {"name": TEXT, "workload": TEXT, "labels": f"{NAME}={TEXT}"}
    return [api.diagnosed(hostile_job(), **described)["id"] for _ in range(2)]


def check(page, address):
    response = page.goto(address)
    assert response.ok, address
    page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    draw_charts(page)
    assert not page.locator("u, .chart tspan[style*=underline]").count(), address
    assert SECRET not in page.content(), address
    assert "\u202e" not in page.locator("body").inner_text(), address
    assert NAME.partition("\\")[0] in page.locator("body").text_content(), address  # in a path, a backslash is a slash


def test_every_served_page_shows_it_as_text(page, api, server_url, run_ids):
    check(page, f"{server_url}/runs/{run_ids[0]}")
    links = [urldefrag(link).url for link in page.locator("main a[href]").evaluate_all("all => all.map(a => a.href)")]
    kinds = {kind: next(link for link in links if kind in urlsplit(link).path) for kind in ("/file", "/workloads/")}
    others = (
        f"?workload={quote(TEXT)}",
        f"compare?runs={','.join(run_ids)}",
        f"api/runs/{run_ids[0]}/report?format=html",
    )
    for address in (*kinds.values(), *(f"{server_url}/{path}" for path in others)):
        check(page, address)
    for part in ("", "/events", "/report"):
        assert SECRET not in api.get(f"/api/runs/{run_ids[0]}{part}").raise_for_status().text


def test_an_export_shows_it_as_text_and_names_no_file_after_it(page, tmp_path):
    job, site = tmp_path / NAME, tmp_path / "site"
    for name, content in hostile_job().items():
        (job / name).parent.mkdir(parents=True, exist_ok=True)
        (job / name).write_bytes(content)
    subprocess.run([sys.executable, "-m", "rankscope", "export", site, job, "--scenario", "healthy"], check=True)
    for file in filter(lambda path: path.is_file(), site.rglob("*")):
        assert re.fullmatch(r"[\w./-]+", str(file.relative_to(site)))
        assert SECRET not in file.read_text()
    for name in ("index.html", "runs/job-1/index.html", "runs/job-1/evidence-1.html", "runs/job-1/report.html"):
        check(page, (site / name).as_uri())


def test_no_odd_parameter_breaks_a_page(api, run_ids):
    pages = {
        "/": ("workload", "cause", "host", "job_id", "since", "cursor"),
        f"/runs/{run_ids[0]}/file?name=slurm-7310.out": ("name", "line", "start"),
        f"/workloads?name={quote(TEXT)}": ("name", "gpus", "limit"),
        "/compare": ("runs",),
        "/nodes": ("name", "state", "only", "cursor"),
    }
    addresses = [f"{path}{'&' if '?' in path else '?'}{name}=" for path, names in pages.items() for name in names]
    for address in (*addresses, "/runs/", "/nodes/", "/workloads/"):
        for value in ODD:
            response = api.get(address + quote(value, safe=""), headers=BROWSER)
            assert response.status_code < 500 and "<u>" not in response.text, (address, value[:40])
