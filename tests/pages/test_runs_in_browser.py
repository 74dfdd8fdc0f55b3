"""Uploading, simulating and watching runs arrive."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from rankscope_api.pages.runs import simulator_menu
from rankscope_api.pages.site import ServedSite
from rankscope_report.pages.runs import runs_page
from tests.server.calls import BROKEN, CHATTER, EXAMPLE, JOB, JOB_LOG, KERNEL_LOGS, Api

pytest_plugins = ["tests.browser"]

MARKUP = '<img src=x onerror="alert(1)">'
SET_HIDDEN = """(value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


@pytest.fixture
def api(server_url):
    with Api(server_url) as client:
        yield client


@pytest.fixture
def workload():
    return uuid.uuid4().hex


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def drop(page, *paths):
    """As the desktop does it, so that the page gets real folders."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 400, "data": data})


def shown_run(page, api):
    page.wait_for_url(re.compile("/runs/."))
    return api.ended(page.url.rsplit("/", 1)[1])


def forgive(page, status):
    """Chromium logs every refusal as an error."""
    page.complaints[:] = [one for one in page.complaints if f"status of {status}" not in one]


def test_dropped_folders_keep_their_paths_and_the_verdict_arrives(page, api, server_url, tmp_path):
    notes = {f"notes/{number}.txt" for number in range(120)}  # more than one `readEntries` gives
    (tmp_path / "notes").mkdir()
    for name in notes:
        (tmp_path / name).write_text("Lunch is at noon.\n")
    page.goto(server_url)
    drop(page, *EXAMPLE.iterdir(), tmp_path / "notes")
    expect(page.get_by_text(f"{len(JOB) + len(notes)} files")).to_be_visible()
    page.get_by_label("Name (optional)").fill(MARKUP)
    page.keyboard.press("Enter")

    run = shown_run(page, api)
    assert {one["file"] for one in run["inputs"]} == {*JOB, *notes}
    expect(page.locator(".verdict .culprit")).to_contain_text("node07")
    expect(page.locator(".crumbs")).to_contain_text(MARKUP)


@pytest.mark.drill
def test_an_upload_can_be_cancelled_and_a_refusal_is_shown(page, api, server_url, tmp_path):
    (tmp_path / "logs.tgz").write_bytes(BROKEN["logs.tgz"])
    page.goto(server_url)
    with page.expect_file_chooser() as chooser:
        button(page, "Choose files").press("Enter")
    chooser.value.set_files(tmp_path / "logs.tgz")

    page.route("**/api/runs", lambda route: None)  # never answered
    button(page, "Diagnose").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    button(page, "Cancel").click()
    expect(page.get_by_text("The upload is cancelled.")).to_be_visible()
    page.unroute("**/api/runs")

    page.get_by_label("Name (optional)").evaluate("(field) => field.value = 'n'.repeat(256)")
    button(page, "Diagnose").click()
    expect(page.get_by_role("alert")).to_have_text("name: String should have at most 255 characters")
    forgive(page, 422)

    page.get_by_label("Name (optional)").clear()
    button(page, "Diagnose").click()
    run = shown_run(page, api)
    assert run["name"] == "logs.tgz"
    expect(page.get_by_role("heading", level=1)).to_have_text("This run could not be diagnosed")
    expect(page.get_by_text(run["error"])).to_be_visible()


def test_a_simulation_shows_its_errors_in_place_and_then_starts(page, api, server_url, workload):
    page.goto(server_url)
    button(page, "Simulate…").click()
    form = page.get_by_role("form", name="Simulate a job")
    form.get_by_label("Scenario").select_option("healthy")
    form.get_by_label("GPUs").fill("2")
    form.get_by_label("Workload").fill(workload)
    for knobs, said in [("overlap", "write “overlap” as KEY=VALUE"), ("turbo=1", "turbo")]:
        form.get_by_label("Knobs").fill(knobs)
        page.keyboard.press("Enter")
        expect(form.get_by_role("alert")).to_contain_text(said)
    forgive(page, 422)

    form.get_by_label("Knobs").fill("batch_size=8  precision=fp16")
    page.keyboard.press("Enter")
    run = shown_run(page, api)
    asked = api.events_of(run["id"])[0]["data"]["simulation"]
    assert (run["workload"], asked["gpus"], asked["set"]) == (workload, 2, {"batch_size": "8", "precision": "fp16"})


@pytest.mark.drill
def test_an_empty_list_offers_a_simulated_example(page, api, server_url):
    empty = runs_page([], ServedSite("./"), menu=simulator_menu())  # the shared server has runs
    page.route(f"{server_url}/", lambda route: route.fulfill(body=empty, content_type="text/html"))
    page.goto(server_url)
    button(page, "Try a simulated example").click()
    run = shown_run(page, api)
    assert (run["cause"], run["simulated"]) == ("gpu_lost", True)
    expect(page.get_by_role("region", name="The verdict")).to_contain_text("Simulated")


def test_the_list_updates_around_the_reader(page, api, server_url, workload):
    first, second = (api.diagnosed(CHATTER, workload=workload, name=name)["id"] for name in ("first", "second"))
    page.goto(f"{server_url}/?workload={workload}")
    page.get_by_label("Host").fill("half typed")
    page.get_by_label("Compare second").check()
    page.get_by_label("Compare first").check()

    api.upload(JOB, workload=workload, name=MARKUP, wait=0)
    api.upload(JOB, to=first, wait=0)
    expect(page.get_by_role("row").filter(has_text="gpu_lost")).to_have_count(2)
    expect(page.get_by_role("row").nth(1)).to_contain_text(MARKUP)
    expect(page.get_by_role("status").filter(has_text=re.compile("(first|>): "))).to_have_count(1)
    expect(page.get_by_label("Host")).to_have_value("half typed")
    expect(page.get_by_label("Compare first")).to_be_focused()
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(2)
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/compare?runs={first},{second}")


def test_a_run_s_page_follows_it_and_catches_up_after_being_hidden(page, api, server_url):
    run_id = api.diagnosed(JOB_LOG)["id"]
    with page.expect_request("**/api/events?*"):
        page.goto(f"{server_url}/runs/{run_id}")
    with page.expect_event("requestfailed", lambda request: "/api/events" in request.url):
        page.evaluate(SET_HIDDEN, True)
    page.locator("#playbook summary").first.click()
    api.diagnosed(KERNEL_LOGS, to=run_id)
    page.evaluate(SET_HIDDEN, False)
    expect(page.locator(".crumbs")).to_contain_text("revision 2")
    expect(page.locator("#playbook details[open] > summary:focus")).to_have_count(1)

    api.post(f"/api/runs/{run_id}/correction", json={"reason": "a loose cable"}).raise_for_status()
    expect(page.get_by_role("heading", level=1)).to_contain_text("overruled")
    api.delete(f"/api/runs/{run_id}").raise_for_status()
    expect(page.get_by_role("alert")).to_have_text("This run has been deleted.")
    forgive(page, 404)
