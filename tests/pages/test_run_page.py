"""The run page as a whole: it says each thing once, and nothing against the verdict."""

import re

from benchmarks.inputs.hung_job import write_logs
from rankscope_bundle.sources import find_sources
from rankscope_diagnose.diagnosis import diagnose
from rankscope_ingest.observe import observe
from rankscope_report.pages.run import RunView, run_page
from rankscope_report.pages.site import Site
from rankscope_schemas.report import Advice, Report
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.simulate import write_evidence


def page_of(folder):
    diagnosis = diagnose(observe(find_sources([folder])))
    page = run_page(RunView(Report.of(diagnosis, Advice()), diagnosis.picture), Site())
    return page[page.index("<main") : page.index("</main>")]


def panels_of(page):
    found = re.findall(r'<section class="panel" id="([^"]+)"(.*?)</section>', page, re.DOTALL)
    return {name: " ".join(re.sub(r"<[^>]*>", " ", body).split()) for name, body in found}


def test_a_failed_run_links_to_each_panel_and_meets_no_target(tmp_path):
    write_logs(tmp_path, 16)
    page = page_of(tmp_path)
    panels = panels_of(page)

    links = page.partition('aria-label="On this page"')[2].partition("</nav>")[0]
    assert re.findall(r'href="#([^"]+)"', links) == list(panels)
    assert panels["health"].endswith("100 The run failed.")
    assert "Nominal" not in panels["topology"]


def test_a_node_with_an_old_fault_is_not_said_to_have_none(tmp_path):
    write_logs(tmp_path, 16)
    panels = panels_of(page_of(tmp_path))

    assert "on node00000 had an uncorrectable memory error" in panels["evidence"]
    assert "node00000 healthy No fault of this run shows in its kernel log." in panels["topology"]


def test_a_figure_with_a_target_is_shown_once(tmp_path):
    write_evidence(Simulation(scenario="straggler", gpus=4), tmp_path)
    health = panels_of(page_of(tmp_path))["health"]

    targets, _, others = health.partition("Targets")[2].partition("Also measured")
    assert "rank skew missed" in targets
    assert "step time" in others
    assert "rank skew" not in others
