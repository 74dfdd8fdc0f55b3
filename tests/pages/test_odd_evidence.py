"""The picture is made in the same step as the diagnosis, and must never cost the verdict."""

import pytest

from rankscope.offline import report_on
from rankscope.viewing import view_of
from rankscope_report.pages.run import run_page
from rankscope_report.pages.site import Site
from tests.server.calls import EXAMPLE, JOB


def test_a_part_that_cannot_be_drawn_is_named_and_the_rest_is_shown(monkeypatch):
    monkeypatch.setattr("rankscope_diagnose.picture.draw_topology", lambda *_: 1 / 0)
    view = view_of([EXAMPLE])
    assert view.report == report_on([EXAMPLE])
    assert view.picture.course.timeline
    assert "topology could not be drawn" in run_page(view, Site())


@pytest.mark.parametrize("number", [b"0", b"1" + b"0" * 12, b"9" * 25])
@pytest.mark.parametrize("before", [b"ran for ", b"nranks ", b"[Rank ", b"cudaDev "])
def test_a_garbled_number_leaves_the_verdict_and_the_page(tmp_path, before, number):
    assert any(before in content for content in JOB.values())
    for name, content in JOB.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.replace(before, before + number, 1))
    view = view_of([tmp_path])
    assert (view.report.verdict.cause, view.picture.failed) == ("gpu_lost", [])
    assert len(run_page(view, Site())) < 2_000_000
