import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import rankscope
from rankscope_report import advice
from rankscope_report.incident import incident_report, with_deltas
from rankscope_report.pages.run import RunView, run_page
from rankscope_report.pages.site import Site
from rankscope_report.text import print_text
from rankscope_schemas.history import Baseline, RunDeltas
from rankscope_schemas.report import Report, Retry, Step
from tests import lines

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpu-lost"
PARSER = MarkdownIt().enable(["table", "strikethrough"])
HOSTILE = [
    "a | b ``` `c` **d** _e_ ~~f~~ [g](http://x.example) ![h](i) <img src=x> <http://x.example> &amp; \\",
    "x\n\n# Heading\r- item\u2028\x1b[2J\x9b\u202e",
    "## Playbook",
    "- item",
    "+ item",
    "12. item",
    "1) item",
    "---",
    "> quote",
    "    code",
    "````",
    "[label]: http://x.example",
]
PROSE = {
    *("summary", "text", "file", "host", "what", "last_checkpoint", "reason", "exclude_hosts", "to_collect"),
    *("title", "command", "success_metric", "validation", "guardrail", "rollback", "advice", "because"),
}


@pytest.fixture(scope="module")
def report():
    texts = {name: f"Its {name}." for name in ("title", "success_metric", "validation", "guardrail", "rollback")}
    step = Step(priority=1, owner="SRE", command="ssh gpu5 nvidia-smi", **texts)
    return rankscope.diagnose(EXAMPLE).model_copy(update={"playbook": [step]})


def saying(report, text):
    """The report with `text` wherever a log's words can end up."""

    def replaced(value, key=None):
        if isinstance(value, dict):
            return {key: replaced(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [replaced(inner, key) for inner in value]
        return text if key in PROSE else value

    return Report.model_validate(replaced(report.model_dump()))


def structure(markdown):
    tokens = PARSER.parse(markdown)
    return [part.type for token in tokens for part in (token, *(token.children or ())) if part.type != "text"]


def headings(markdown):
    tokens = PARSER.parse(markdown)
    return [
        tokens[at + 1].content for at, token in enumerate(tokens) if (token.type, token.tag) == ("heading_open", "h2")
    ]


def test_the_sections_stand_in_order_and_deltas_join_them(report):
    document = incident_report(saying(report, "## Playbook"))
    before = ["Summary", "Should I retry?", "Impact", "Timeline", "Evidence", "Ruled out"]
    assert headings(document) == [*before, "Playbook", "Council"]
    assert with_deltas(document, RunDeltas(run_id="a", summary="No baseline.")) == document
    baseline = Baseline(kind="pinned", run_id="b", run_ids=["b"], metrics={})
    joined = with_deltas(document, RunDeltas(run_id="a", summary="Worse.", baseline=baseline))
    assert headings(joined) == [*before, "Deltas", "Playbook", "Council"]


@pytest.mark.parametrize("text", HOSTILE)
def test_no_text_changes_the_structure_of_markdown(report, text):
    for render in (incident_report, advice.playbook_markdown, advice.council_markdown):
        assert structure(render(saying(report, text))) == structure(render(saying(report, "plain")))


def test_no_text_drives_the_terminal(report, capsys):
    hostile = saying(report, HOSTILE[1])
    print_text(hostile)
    for printed in (capsys.readouterr().out, advice.playbook_text(hostile), advice.council_text(hostile)):
        assert all(line.isprintable() and not line.startswith(("#", "-")) for line in printed.split("\n"))


def test_the_playbook_is_printed_with_every_field(report):
    printed = " ".join(advice.playbook_text(report).split())
    for step in report.playbook:
        fields = (
            step.owner,
            step.title,
            step.command,
            step.success_metric,
            step.validation,
            step.guardrail,
            step.rollback,
        )
        assert all(" ".join(field.split()) in printed for field in fields)


def test_the_terminal_has_the_retry_and_disruptive_steps_but_no_council(report, capsys):
    steps = [
        report.playbook[0].model_copy(update={"disruptive": is_so, "guardrail": "Ask."}) for is_so in (False, True)
    ]
    retry = Retry(action="exclude_and_retry", exclude_hosts=["gpu5"], reason="Its GPU is gone.")
    changed = report.model_copy(update={"playbook": steps, "retry": retry})
    print_text(changed)
    printed = capsys.readouterr().out
    assert "  retry:      Yes, without gpu5. Its GPU is gone.\n" in printed
    assert printed.count("Disruptive. Ask.") == 1
    assert "Product Manager" not in printed
    page = run_page(RunView(changed), Site())
    assert all(words in page for words in ("Yes, without gpu5.", "Product Manager"))


@pytest.mark.parametrize("beside_a_job", [False, True])
def test_a_drill_is_called_simulated_only_where_the_verdict_rests_on_it(tmp_path, beside_a_job):
    sound = {"name": "gpu1", "status": "ok", "compared": True, "simulated": False, "time_s": 0.1, "reference_s": 0.1}
    slow = sound | {"name": "gpu2", "status": "straggler", "simulated": True, "time_s": 1, "summary": "gpu2 is slow."}
    result = {"format": "rankscope-probe/1", "mode": "direct", "nodes": [sound, slow], "links": []}
    (tmp_path / "probe.json").write_text(json.dumps(result, indent=2))
    if beside_a_job:
        (tmp_path / "train.log").write_text("\n".join(lines.raises("0", "KeyError: 3")))
    report = rankscope.diagnose(tmp_path)
    document = incident_report(report)
    assert report.verdict.cause == ("application_error" if beside_a_job else "straggler")
    assert report.job.simulated == ("the fault was simulated" in document) == (not beside_a_job)
    assert "no job ran" not in document
