import pytest
from markdown_it import MarkdownIt

import rankscope
from rankscope_catalog.causes import CAUSES
from rankscope_report.incident import incident_report
from rankscope_report.pages.run import RunView, run_page
from rankscope_report.pages.site import Site
from rankscope_report.text import print_text
from rankscope_report.words import numbered
from rankscope_schemas.causes import Cause
from tests import lines


@pytest.fixture
def report(tmp_path):
    message = "ValueError: <script>alert(1)</script> ``` [link](http://x.example) [bold]x[/bold] \x1b]0;title\x07"
    (tmp_path / "<b>.log").write_text("\n".join(lines.raises("0", message)))
    return rankscope.diagnose(tmp_path)


def test_log_text_stays_text_in_a_page(report):
    page = run_page(RunView(report), Site())
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert" not in page
    assert "<b>.log" not in page


def test_log_text_stays_text_in_markdown(report):
    page = MarkdownIt().render(incident_report(report))
    assert "&lt;script&gt;alert(1)" in page
    assert not any(tag in page for tag in ("<script", "<a ", "<b>"))


def test_log_text_cannot_drive_the_terminal(report, capsys):
    print_text(report)
    printed = capsys.readouterr().out
    assert "[bold]x[/bold]" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        ([4], "rank 4"),
        ([1, 0], "ranks 0 and 1"),
        ([*range(16_000), 16_383], "ranks 0-15999 and 16383"),
        (range(0, 4000, 2), "2,000 ranks"),
    ],
)
def test_ranks_stay_short(ranks, words):
    assert numbered("rank", ranks) == words


def test_every_cause_has_a_title():
    assert set(CAUSES) == set(Cause)
