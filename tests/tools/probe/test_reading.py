"""The probe's JSON, in the forms in which it reaches `diagnose`."""

import json

import pytest

from rankscope_schemas.facts.network import Probe
from tests.reading import facts

NODES = [
    {"name": "gpu1", "status": "straggler", "time_s": 0.08, "reference_s": 2e-03, "summary": "gpu1 is slow."},
    {"name": "gpu2", "status": "ok", "compared": True, "summary": "gpu2 keeps up."},
    {"name": "gpu3", "status": "ok", "compared": False, "summary": "gpu3 answers."},
]
RESULT = {"format": "rankscope-probe/1", "measured_at": "2026-03-03T10:30:00Z", "nodes": NODES}
LINES = json.dumps(RESULT, indent=2).splitlines()


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\n".join(LINES), id="as printed"),
        pytest.param(json.dumps(RESULT, separators=(",", ":"), sort_keys=True), id="minified and sorted"),
        pytest.param("".join(f"0: {line}\n1: step {{\n" for line in LINES), id="among a job's lines"),
        pytest.param("\n".join(LINES[:-4]), id="cut off"),
    ],
)
def test_the_findings_survive(text):
    [probe] = facts(text, Probe)
    [fault] = probe.faults
    assert (fault.hosts, fault.ratio, probe.sound) == (("gpu1",), 40, ("gpu2",))
    assert "gpu1 is slow." in fault.at.text
    assert probe.at.time


def test_the_last_of_many_nodes_on_one_line_is_read():
    sound = [NODES[1] | {"name": f"n{number}"} for number in range(3000)]
    [probe] = facts(json.dumps(RESULT | {"nodes": [*sound, NODES[0]]}), Probe)
    assert [(fault.hosts, "gpu1 is slow." in fault.at.text) for fault in probe.faults] == [(("gpu1",), True)]


@pytest.mark.parametrize("document", [{"nodes": NODES}, dict(reversed(RESULT.items()))], ids=["foreign", "reordered"])
def test_nodes_with_no_format_before_them_make_no_probe(document):
    assert facts(json.dumps(document, indent=2), Probe) == []
