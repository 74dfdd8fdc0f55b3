"""Pinning, comparing, and looking through workloads and nodes."""

import asyncio
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from rankscope_schemas.events import NodeHeld, NodeObserved
from rankscope_schemas.nodes import Fault, Gpu
from rankscope_schemas.report import Evidence
from rankscope_store.database import Database
from rankscope_store.holds import record_decision
from rankscope_store.observations import keep_latest
from tests.paced import paced_job
from tests.server.calls import CHATTER, Api, lost_gpu
from tests.servers import Deployment

pytest_plugins = ["tests.browser"]

MARKUP = '<img src=x onerror="alert(1)">'
NOW = datetime.now(UTC)
HEAT = Fault(
    kind="heat",
    summary="GPU 5 is too hot",
    since=NOW,
    needs="time",
    gpu=5,
    evidence=[Evidence(file="dcgm-exporter", line=3, text=MARKUP)],
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its own, since these pages list all recent runs and all nodes."""
    with Deployment(tmp_path_factory.mktemp("history")) as deployment:
        yield deployment


@pytest.fixture
def api(server):
    with Api(server.url) as client:
        yield client


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def observed(node, *faults):
    state, gpus = "degraded" if faults else "healthy", [Gpu(index=5, temperature_c=93 if faults else 60)]
    times = {"observed_at": NOW, "valid_until": NOW + timedelta(days=1)}
    return NodeObserved(node=node, state=state, faults=list(faults), gpus=gpus, **times)


def held(node, dry_run):
    return NodeHeld(node=node, hold_id=node, scheduler="kubernetes", dry_run=dry_run, summary="Hot", reasons=[HEAT])


def record(server, *events):
    """As the collector's and the guardian's events would be."""

    async def write():
        database = Database.sqlite(server.folder / "data" / "tables.db")
        await database.open()
        async with database.writing("test", "nodes") as connection:
            for event in events:
                is_hold = isinstance(event, NodeHeld)
                await (record_decision(connection, event, NOW) if is_hold else keep_latest(connection, event, 1))
        await database.close()

    with ThreadPoolExecutor() as thread:  # Playwright's loop runs in this one
        thread.submit(asyncio.run, write()).result()


def test_a_run_is_pinned_seen_in_its_workload_and_unpinned(page, server, api):
    workload = f"../a/{MARKUP}?#%2F."
    _, slow, _ = (
        api.diagnosed(paced_job(step_s, day=day), workload=workload, name=f"{MARKUP}{day}")["id"]
        for day, step_s in enumerate((2, 2.5, 3), 1)
    )
    api.diagnosed(paced_job(4, gpus=16), workload=workload)
    page.goto(f"{server.url}/runs/{slow}")
    panel = page.locator("#deltas")
    expect(panel.get_by_role("row", name="step time")).to_contain_text("worse +25.0%")
    panel.get_by_role("button", name="Pin as the baseline").press("Enter")
    expect(panel.get_by_role("button", name="Unpin the baseline")).to_be_focused()
    assert api.deltas(slow)["baseline"]["run_id"] == slow

    link(panel, f"History and scaling of {workload}").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(workload)
    expect(page.locator("#past-runs tbody td:nth-child(2)")).to_contain_text(["worse", "pinned", "better"])
    expect(page.locator("#scaling")).to_contain_text("62.5% missed")
    expect(page.locator("#scaling .legend")).to_contain_text("70% of ideal")
    link(page, "16 GPUs").click()
    expect(page.locator("#past-runs tbody tr")).to_have_count(1)
    link(page, "8 GPUs").click()
    mark = page.locator(".trend a:has(.pinned)").first
    expect(mark).to_contain_text(f"{MARKUP}2: 2.5 s")
    mark.click()

    panel.get_by_role("button", name="Unpin the baseline").click()
    expect(panel).to_contain_text("is one healthy run")


@pytest.mark.drill
def test_there_is_no_pin_where_it_could_not_work(page, server, api):
    for files, fields in ((paced_job(2), {}), (CHATTER, {"workload": "vague"}), (paced_job(2), {"workload": ".."})):
        page.goto(f"{server.url}/runs/{api.diagnosed(files, **fields)['id']}")
        expect(page.locator("#deltas")).to_contain_text("There is no baseline")
        expect(page.locator("#deltas button")).to_have_count(0)
    link(page, "History and scaling of ..").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("..")


def test_runs_are_chosen_and_compared_with_the_one_ticked_first(page, server, api):
    old, new = (f"{MARKUP}{uuid.uuid4().hex}" for _ in range(2))
    api.diagnosed(paced_job(2), name=old)
    api.diagnosed(paced_job(2.5, host="node09", nccl="2.26.2", variables=[("NCCL_ALGO", "<b>Tree</b>")]), name=new)
    page.goto(f"{server.url}/compare")
    page.get_by_label(old).check()
    expect(page.get_by_role("button", name="Compare")).to_be_disabled()
    page.get_by_label(new).check()
    page.get_by_role("button", name="Compare").click()

    step = page.locator("#metrics").get_by_role("row", name="step time").get_by_role("cell")
    expect(step).to_have_text(["2 s", "2.5 s worse +25.0%"])
    expect(page.locator("#changes mark")).to_contain_text(["2.26.2", "<b>Tree</b>", "with node09"])
    link(page, f"Put {new} first").click()
    expect(step).to_have_text(["2.5 s", "2 s better −20.0%"])  # noqa: RUF001 - a minus sign


@pytest.mark.drill
def test_the_fleet_tells_holds_from_dry_runs_and_is_paged(page, server, api):
    racked = [observed(f"rack-{number:03}") for number in range(205)]
    record(server, *racked, observed(MARKUP, HEAT), held(MARKUP, dry_run=True), observed("hot", HEAT))
    page.goto(f"{server.url}/nodes")
    expect(page.locator("#held")).to_contain_text("No node is held")
    expect(page.locator("#not-held")).to_contain_text("The guardian would hold it, and only reports")
    record(server, held("hot", dry_run=False))
    expect(page.locator("#held")).to_contain_text("Cordoned in Kubernetes")
    expect(link(page.locator("#not-held"), "hot")).to_have_count(0)
    expect(page.locator("#states a")).to_contain_text(["1 held", "1 degraded", "205 healthy"])

    link(page.locator("#not-held"), MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.locator("#state .badge")).to_have_text("degraded")
    expect(page.locator("#hold pre")).to_have_text(MARKUP)
    expect(page.locator("#gpus")).to_contain_text("93 °C")

    page.go_back()
    page.get_by_label("Name").fill("RACK")
    page.get_by_label("Name").press("Enter")
    for button, first in (("Next", 100), ("Next", 200), ("Previous", 100), ("Previous", 0)):
        page.wait_for_url(re.compile("name=RACK"))
        link(page, button).click()
        expect(page.locator("#fleet tbody a").first).to_have_text(f"rack-{first:03}")
    expect(page.locator("#fleet header")).to_contain_text("1 to 100 of 205")


def test_a_repeat_offender_shows_the_runs_that_blame_it(page, server, api):
    for day in (11, 12):
        api.diagnosed(lost_gpu(day, "gpu"), name=f"may-{day}")
    api.diagnosed(paced_job(2, host="gpu07"))
    page.goto(f"{server.url}/nodes")
    expect(page.locator("#offenders")).to_contain_text("GPU 2 failed 2 times. Blamed for 2 of 3 runs.")
    link(page.locator("#offenders"), "gpu07").click()
    expect(page.locator("#state")).to_contain_text("--dcgm")
    expect(page.locator("#record tbody td:last-child")).to_have_text(["gpu_lost blamed", "gpu_lost blamed", "healthy"])
    link(page.locator("#blames"), "may-12").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("A GPU stopped answering")
