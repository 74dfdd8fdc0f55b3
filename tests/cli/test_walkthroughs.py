"""Runs the commands of docs/reference/walkthroughs.md, and expects the output shown there. UPDATE_DOCS=1 rewrites it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drills import a_third_of

PAGE = Path(__file__).parents[2] / "docs/reference/walkthroughs.md"
BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
SECTIONS = {section.split("\n")[0]: section for section in PAGE.read_text().split("\n## ")[1:]}


def replayed(section, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "COLUMNS": "110"}

    def with_output(command):
        done = subprocess.run(["sh", "-c", command], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.stderr == ""
        return f"$ {command}\n{done.stdout}"

    return BLOCK.sub(lambda block: "".join(map(with_output, re.findall(r"^\$ (.*)", block[0], re.MULTILINE))), section)


@pytest.mark.parametrize("title", SECTIONS if os.environ.get("UPDATE_DOCS") else a_third_of([*SECTIONS], turn=2))
def test_the_output_is_real(title, tmp_path):
    assert BLOCK.search(SECTIONS[title])
    current = replayed(SECTIONS[title], tmp_path)
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(PAGE.read_text().replace(SECTIONS[title], current))
    else:
        assert current == SECTIONS[title]
