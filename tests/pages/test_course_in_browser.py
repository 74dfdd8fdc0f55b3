"""The timeline, who waits on whom and the rank map, as a user sees them."""

from playwright.sync_api import expect

from benchmarks.inputs.hung_job import write_logs
from rankscope_bundle.sources import find_sources
from rankscope_diagnose.diagnosis import diagnose
from rankscope_ingest.observe import observe
from rankscope_report.pages.run import RunView, run_page
from rankscope_report.pages.site import Site
from rankscope_schemas.picture import Picture
from rankscope_schemas.report import Advice, Report
from tests import lines
from tests.labelled import CASES

pytest_plugins = ["tests.browser"]

MARKUP = "</script><img src=x onerror=alert(1)>"


def show(page, folder, change=lambda course: course):
    diagnosis = diagnose(observe(find_sources([folder])))
    view = RunView(Report.of(diagnosis, Advice()), Picture(course=change(diagnosis.picture.course)))
    (file := folder / "page.html").write_text(run_page(view, Site()), encoding="utf-8")
    page.goto(file.as_uri())
    return page.locator(".rank-readout")


def case(title, folder):
    return next(one for one in CASES if title in one.title).write(folder)


def test_a_small_job_is_shown_in_full_and_walked_by_keyboard(page, tmp_path):
    write_logs(tmp_path, 16)
    readout = show(page, tmp_path)

    expect(page.locator("#timeline li")).to_contain_text(["The last step: 2,000", "cause", "wait began", "+10 min"])
    expect(page.locator("#waits li")).to_contain_text(["Ranks 0-12, 14 and 15", "Rank 13"])
    expect(page.get_by_role("list", name="Legend").get_by_role("listitem")).to_have_text(["1 culprit", "15 waiting"])
    page.locator("#ranks [tabindex='0']:visible").focus()
    expect(readout).to_have_text("Rank 13, host node00001, GPU 5: culprit")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowRight")
    expect(readout).to_have_text("Rank 6, host node00000, GPU 6: waiting")
    page.get_by_role("gridcell", name="Rank 15,").hover()
    expect(readout).to_have_text("Rank 15, host node00001, GPU 7: waiting")


def test_a_large_job_shows_the_host_that_differs_and_finds_any_other(page, tmp_path):
    write_logs(tmp_path, 160, culprit=141)
    page.set_viewport_size({"width": 390, "height": 800})
    readout, search = show(page, tmp_path), page.get_by_label("Find a rank or a host")

    expect(page.locator("#ranks").get_by_role("rowheader")).to_have_text(["node00017"])
    for query, answer in {
        "99": "Rank 99, host node00012, GPU 3: waiting",
        "NODE00003": "node00003, ranks 24 to 31: 8 waiting",
        "node0001": "first of 10 hosts that match",
        "160": "No rank or host matches",
    }.items():
        search.fill(query)
        expect(readout).to_contain_text(answer)
    page.keyboard.press("Tab")
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#ranks").get_by_role("rowheader")).to_have_text(["node00017", "node00018"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_chain_through_two_groups_ends_at_the_culprit(page, tmp_path):
    show(page, case("the dumps lead through two groups", tmp_path))
    expect(page.locator("#waits li")).to_contain_text(["Rank 0", "Rank 1", "Rank 2", "culprit"])
    expect(page.locator("#ranks").get_by_role("rowheader")).to_have_text(["host not known"])


def test_mismatched_collectives_stand_side_by_side(page, tmp_path):
    show(page, case("one rank is in another collective", tmp_path))
    sides = page.locator("#waits li")
    expect(sides).to_contain_text(["issued ALLREDUCE", "issued BROADCAST"])
    assert sides.first.bounding_box()["y"] == sides.last.bounding_box()["y"]


def test_markup_shows_as_text_and_a_host_can_be_the_culprit(page, tmp_path):
    def blame_a_host(course):
        ranks = course.ranks.model_copy(update={"hosts": [(MARKUP, [], 0)], "blamed_hosts": [MARKUP]})
        return course.model_copy(update={"ranks": ranks})

    log = [*lines.init("0-3", 4), *lines.steps("10:00"), *lines.raises("2", "KeyError:", MARKUP)]
    (tmp_path / "train.log").write_text("\n".join(log) + "\n")
    show(page, tmp_path, blame_a_host)

    expect(page.locator("#timeline")).to_contain_text(MARKUP)
    expect(page.locator("#ranks").get_by_role("rowheader").first).to_have_text(f"{MARKUP}✕ culprit")
    expect(page.locator("main img")).to_have_count(0)
