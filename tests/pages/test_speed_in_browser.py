"""The speed and topology panels, as a user sees them."""

import pytest
from playwright.sync_api import expect

from rankscope_bundle.sources import find_sources
from rankscope_diagnose.diagnosis import diagnose
from rankscope_ingest.observe import observe
from rankscope_report.pages.run import RunView, run_page
from rankscope_report.pages.site import Site
from rankscope_report.words import brief_time
from rankscope_schemas.picture import Picture
from rankscope_schemas.picture.speed import RankBand
from rankscope_schemas.report import Advice, Report
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.simulate import write_evidence
from tests.browser import draw_charts

pytest_plugins = ["tests.browser"]

MARKUP = "<img src=x onerror=alert(1)><b>%{y}</b>"


@pytest.fixture(scope="module")
def throttled(tmp_path_factory):
    write_evidence(Simulation(scenario="gpu_throttled", gpus=4, nodes=2), folder := tmp_path_factory.mktemp("run"))
    return diagnose(observe(find_sources([folder])))


def show(page, folder, diagnosis, picture):
    view = RunView(Report.of(diagnosis, Advice()), picture)
    (file := folder / "page.html").write_text(run_page(view, Site()), encoding="utf-8")
    page.goto(file.as_uri())


def test_the_panels_show_the_reports_figures_and_its_culprit(page, tmp_path, throttled):
    culprit = throttled.verdict.culprits[0]
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, tmp_path, throttled, throttled.picture)
    draw_charts(page)

    expect(page.locator("#breakdown dd").first).to_contain_text(brief_time(throttled.metrics.compute_s))
    expect(page.locator("#step-time .legend")).to_contain_text("median")
    expect(page.locator("#skew").get_by_role("rowheader", name="culprit")).to_have_text(f"{culprit.rank} culprit")
    tile = page.locator(".node-tile", has_text="degraded")
    expect(tile).to_contain_text(culprit.host)
    expect(tile.get_by_role("rowheader", name="fault")).to_have_text(f"{culprit.gpu} fault")
    expect(page.locator("#topology").get_by_role("row", name="InfiniBand")).to_contain_text("50 GB/s")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_collective_is_played_by_keyboard_until_every_rank_has_all_of_it(page, tmp_path, throttled):
    page.clock.install(time=0)
    show(page, tmp_path, throttled, Picture(topology=throttled.picture.topology))
    page.clock.pause_at(3600)
    panel = page.locator("#collective")
    caption, slider = panel.locator("[data-caption]"), panel.get_by_role("slider")
    finished = panel.locator(".holdings i[style*='100%']")

    expect(panel.locator("svg .chunk")).to_have_text(["#3", "#0", "#1", "#2"])
    slider.press("ArrowRight")
    panel.get_by_role("button", name="Next").press("Enter")
    expect(caption).to_contain_text("Step 3 of 6")
    expect(finished).to_have_count(4)
    panel.get_by_role("button", name="Previous").press("Enter")
    panel.get_by_role("button", name="Play").press("Space")
    page.clock.run_for(2000)
    panel.get_by_role("button", name="Pause").press("Space")
    page.clock.run_for(2000)
    expect(caption).to_contain_text("Step 4 of 6")
    panel.get_by_role("button", name="Play").press("Space")
    page.clock.run_for(5000)
    expect(finished).to_have_count(16)
    expect(panel.get_by_role("button", name="Play")).to_be_visible()

    moved = """() => {
        document.getAnimations().forEach((animation) => animation.cancel());
        document.querySelectorAll("#collective [data-move]").forEach((button) => button.click());
        return document.getAnimations().length;
    }"""
    assert page.evaluate(moved) == 4
    page.emulate_media(reduced_motion="reduce")
    assert page.evaluate(moved) == 0


def test_markup_in_a_hosts_name_shows_as_text(page, tmp_path, throttled):
    picture = Picture.model_validate_json(throttled.picture.model_dump_json().replace("node001", MARKUP))
    ranks = picture.speed.ranks
    bands = [RankBand(first=one.rank, last=one.rank, fastest_s=one.seconds, slowest=one) for one in ranks.listed]
    speed = picture.speed.model_copy(update={"ranks": ranks.model_copy(update={"bands": bands}), "steps": None})
    show(page, tmp_path, throttled, Picture(speed=speed, topology=picture.topology))
    draw_charts(page)

    for panel in ("#skew table", "#topology", "#collective table"):
        expect(page.locator(panel)).to_contain_text(MARKUP)
    page.locator("#skew .bars .point").first.hover(force=True)
    expect(page.locator("#skew .hovertext")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
