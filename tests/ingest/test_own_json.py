"""manifest.json and launch.json read alike however a tool has saved them since."""

import json
from dataclasses import replace

import pytest

from tests.ingest.seeds import SAMPLES
from tests.reading import observed

LAYOUTS = {
    "compact": lambda document: json.dumps(document, separators=(",", ":")).encode(),
    "tabs": lambda document: json.dumps(document, indent="\t").encode(),
    "sorted": lambda document: json.dumps(document, indent=4, sort_keys=True).encode(),
    "sorted and compact": lambda document: json.dumps(document, sort_keys=True).encode(),
    "reversed": lambda document: json.dumps(dict(reversed(document.items())), indent=4).encode(),
    "PowerShell": lambda document: json.dumps(document, indent=4, separators=(",", ":  ")).encode("utf-16"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["manifest.json", "launch.json"])
def test_the_layout_changes_no_fact(name, layout):
    content = (SAMPLES / name).read_bytes()
    changed = LAYOUTS[layout](json.loads(content))
    usual, read = observed(content, name), observed(changed, name)
    assert usual.facts and read.inputs == usual.inputs
    assert [replace(fact, at=fact.at.time) for fact in read.facts] == [
        replace(fact, at=fact.at.time) for fact in usual.facts
    ]
    lines = changed.decode(json.detect_encoding(changed)).split("\n")
    assert all(fact.at.text in lines[fact.at.line - 1] for fact in read.facts)


def test_the_manifest_of_another_tool_is_not_ours():
    assert observed(b'{"began": "today", "host": "a"}', "manifest.json").inputs[0].state == "unrecognised"
