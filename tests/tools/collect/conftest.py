import sys

import pytest

from tests.tools.collect.bundles import Node
from tests.torch_jobs.conftest import torch_python  # noqa: F401 - a fixture


@pytest.fixture
def node(tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    return Node(tmp_path)
