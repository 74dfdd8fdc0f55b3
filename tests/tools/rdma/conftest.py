import sys
from pathlib import Path

import pytest

from tests.tools.rdma.trees import Tree


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "host")


@pytest.fixture
def fake_perftest(tmp_path):
    """A folder for PATH."""
    program = tmp_path / "bin/ib_write_bw"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable} -IS\n{Path(__file__).with_name('fake_ib_write_bw.py').read_text()}")
    program.chmod(0o755)
    return program.parent
