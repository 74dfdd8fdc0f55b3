"""The report as one file, and the static site. RANKSCOPE_DRILLS=1 adds the export of every scenario."""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
from contextlib import contextmanager
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from rankscope.exporting.folder import MANIFEST
from rankscope.viewing import view_of
from rankscope_report.impact import impact
from rankscope_report.outline import outline
from rankscope_report.pages.run import run_page
from rankscope_report.pages.site import Site
from rankscope_simulator.scenarios import SCENARIOS
from tests import lines
from tests.browser import draw_charts, watched_page
from tests.clients.commands import JOB, Client
from tests.servers import PATIENCE_S

pytest_plugins = ["tests.browser"]

MARKUP = "<img src=x onerror=alert(1)>"
NOT_QUOTED = "a line that only the context holds"
offline = Client("")


class Document(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.addresses, self.ids, self.tags, self.text, self._tag = [], [], set(), "", ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self._tag = tag
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("href", "src", "action", "data-plotly")]
        self.ids += [value for name, value in attrs if name == "id"]

    def handle_data(self, data):
        if self._tag not in ("script", "style"):
            self.text += data


def crawl(site):
    """Follows every address from the index. Each must lead to a file of the site, and every file must be reached."""
    site = site.resolve()
    pages = {path: Document(path.read_text(encoding="utf-8")) for path in site.rglob("*.html")}
    reached, waiting = set(), {site / "index.html"}
    while waiting:
        reached.add(path := waiting.pop())
        if not (document := pages.get(path)):
            continue
        assert not document.tags & {"form", "time"}, f"{path} needs a server, or shows a date"
        assert len(document.ids) == len(set(document.ids)), path
        for address in (urlsplit(one) for one in document.addresses if not one.startswith("data:")):
            assert not (address.scheme or address.netloc or address.path.startswith("/")), (path, address)
            target = (path.parent / address.path).resolve() if address.path else path
            assert target.is_file(), (path, address)
            assert not address.fragment or address.fragment in pages[target].ids, (path, address)
            waiting |= {target} - reached
    assert reached == {path for path in site.rglob("*") if path.is_file() and path.name != MANIFEST}
    assert not [path for path, document in pages.items() if "1970-" in document.text]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def plain_web_server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / MARKUP
    folder.mkdir()
    raised = lines.raises("0", f"ValueError: </script>{MARKUP}")
    (folder / f"{MARKUP}.log").write_text("\n".join([*raised, f"{NOT_QUOTED} {MARKUP} HF_TOKEN=hf_{'s3cr3t' * 6}"]))
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory, job):
    folder = tmp_path_factory.mktemp("web") / "some/prefix"
    written = offline.json("export", folder, job, "--scenario", "gpu_lost")
    causes = {run["id"]: run["cause"] for run in written["runs"] if (folder / run["page"]).is_file()}
    assert (list(causes), causes["gpu_lost"]) == (["job-1", "healthy", "gpu_lost"], "gpu_lost")
    assert written["index"] == str(folder / "index.html")
    return folder


def test_one_file_asks_for_nothing_and_its_charts_and_buttons_work(page, tmp_path):
    done = offline.run("simulate", "--scenario", "gpu_lost", "--gpus", "8", "--format", "html")
    (file := tmp_path / "report.html").write_text(done.stdout, encoding="utf-8")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text("A GPU stopped answering")
    page.get_by_role("button", name="Copy").first.click()
    expect(page.locator("#said")).to_have_text("Copied.")
    draw_charts(page)
    expect(page.locator("figure.chart svg").first).to_be_visible()
    assert requests == [file.as_uri()]

    care = page.locator("#playbook").get_by_text("Undo", exact=True).first
    assert not care.evaluate("it => it.checkVisibility()")
    page.emulate_media(media="print")
    assert care.evaluate("it => it.checkVisibility()")
    expect(page.get_by_role("button", name="Copy")).to_have_count(0)


def test_a_quoted_line_opens_its_context_as_masked_text(page, job, tmp_path):
    document = run_page(view_of([job]), Site())
    assert "s3cr3t" not in document
    (file := tmp_path / "report.html").write_text(document, encoding="utf-8")
    page.goto(file.as_uri())
    context = page.get_by_text(f"{NOT_QUOTED} {MARKUP}").first
    expect(context).to_be_hidden()
    page.locator("#evidence summary").first.press("Enter")
    expect(context).to_be_visible()
    expect(page.locator("img")).to_have_count(0)


def test_a_pipe_gives_a_page_with_no_context(job):
    done = offline.run("diagnose", "-", "--format", "html", input=next(job.iterdir()).read_text())
    text = Document(done.stdout).text
    assert (done.returncode, "ValueError" in text, NOT_QUOTED in text) == (1, True, False)


def test_the_page_says_what_the_incident_report_says():
    view = view_of([JOB])
    report, text = view.report, Document(run_page(view, Site())).text
    cost = impact(report)
    assert cost.losses
    said = [report.verdict.summary, report.retry.reason, *dict(outline(report).facts).values()]
    said += [cost.headline(), *cost.caveats(), *(loss.in_words for loss in cost.losses)]
    said += [moment.what for moment in report.job.timeline]
    said += [part for step in report.playbook for part in (step.command, step.guardrail, step.rollback)]
    said += [part for opinion in report.council for part in (opinion.advice, opinion.because)]
    assert [words for words in said if words.rstrip(".").lower() not in text.lower()] == []


def test_the_servers_file_has_deltas_and_context_and_runs_under_its_header(page, server_url, tmp_path):
    client, workload = Client(server_url), uuid.uuid4().hex
    assert client.run("submit", JOB, "--workload", workload, "--wait", "--format", "html").returncode == 1
    [run] = page.request.get(f"{server_url}/api/runs?workload={workload}").json()["items"]
    assert page.request.put(f"{server_url}/api/baselines/{workload}", data={"run_id": run["id"]}).ok
    page.goto(f"{server_url}/api/runs/{run['id']}/report?format=html")
    expect(page.locator("#deltas")).to_contain_text("pinned")
    page.locator("#evidence summary").first.click()
    expect(page.locator("#evidence [aria-current]").first).to_contain_text("fallen off the bus")
    page.get_by_role("button", name="Copy").first.click()
    expect(page.locator("#said")).to_have_text("Copied.")
    expect(page.locator("a[href]:not([href^='#'])")).to_have_count(0)


@pytest.mark.parametrize(("form", "wants_pages"), [("text", False), ("json", False), ("html", True)])
def test_only_html_loads_the_pages_and_nothing_loads_plotly(form, wants_pages):
    command = [sys.executable, "-X", "importtime", "-m", "rankscope", "diagnose", JOB, "--format", form]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=PATIENCE_S).stderr
    loaded = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert {"rankscope.offline", "plotly"} & loaded == {"rankscope.offline"}
    for_pages = ("jinja2", "rankscope_report.pages", "rankscope_bundle.excerpts", "rankscope_schemas.picture")
    assert [name in loaded for name in for_pages] == [wants_pages] * len(for_pages)


def test_the_site_has_no_dead_link_and_no_path_of_this_machine(site, job):
    crawl(site)
    paths = [str(path).encode() for path in (job.parent, site, Path.cwd(), Path(tempfile.gettempdir(), "rankscope-"))]
    assert not [name for name, content in contents(site).items() if any(path in content for path in paths)]


def test_a_visitor_browses_the_site_under_a_prefix(page, site):
    with plain_web_server(site.parents[1]) as url:
        page.goto(f"{url}/some/prefix/")
        expect(page.locator("#jobs")).to_contain_text(MARKUP)
        expect(page.locator("#scenarios")).to_contain_text("These runs are simulated")
        page.locator("#scenarios").get_by_role("link", name="A GPU stopped answering").click()
        draw_charts(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="JSON").click()
        assert json.loads(download.value.path().read_text())["verdict"]["cause"] == "gpu_lost"
        page.locator("#evidence").get_by_role("link").first.click()
        expect(page.locator(".excerpt [aria-current]")).to_contain_text("fallen off the bus")
        page.get_by_role("link", name="one GPU falls off the bus").click()
        page.locator("#deltas").get_by_role("link", name="Compare").click()
        expect(page.locator("#verdicts")).to_contain_text("The run failed (gpu_lost), and its baseline did not.")


def test_the_site_draws_its_charts_straight_from_the_disk(page, site):
    page.goto((site / "index.html").as_uri())
    page.get_by_role("link", name="history and scaling").click()
    expect(page.locator("#history")).to_contain_text("the median of 5 healthy runs")
    draw_charts(page)
    expect(page.locator("#scaling .legend")).to_contain_text("ideal")


def test_scenarios_are_switched_by_keyboard_without_javascript(browser, site):
    with watched_page(browser, java_script_enabled=False) as page:
        page.goto((site / "runs/job-1/index.html").as_uri())
        for name, title in [("gpu_lost", "A GPU stopped answering"), ("healthy", "The job worked")]:
            link = page.get_by_role("navigation", name="scenarios").get_by_role("link", name=name)
            link.press("Enter")
            expect(page.get_by_role("heading", level=1)).to_have_text(title)
            expect(link).to_have_attribute("aria-current", "page")


def test_a_mistake_is_one_line_and_writes_nothing(tmp_path):
    assert "choose from healthy, " in offline.error("export", tmp_path / "site", "--scenario", "gpu-lost")
    assert "no such file" in offline.error("export", tmp_path / "site", tmp_path / "typo")
    assert "would read the site" in offline.error("export", tmp_path / "site", tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.drill
def test_every_scenario_is_exported_and_gives_the_same_bytes_again(page, site, tmp_path):
    first, second = tmp_path / "first", shutil.copytree(site, tmp_path / "second")
    runs = offline.json("export", first)["runs"]
    assert [(run["id"], run["cause"]) for run in runs] == [(name, name) for name in SCENARIOS]
    crawl(first)
    assert offline.run("export", second).returncode == 0
    assert contents(first) == contents(second)
    for path in first.rglob("index.html"):
        page.goto(path.as_uri())
        draw_charts(page)
