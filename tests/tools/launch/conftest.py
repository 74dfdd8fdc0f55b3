import os
import signal
import sys

import pytest

from tests.torch_jobs.conftest import torch_python  # noqa: F401 - a fixture


@pytest.fixture(autouse=True)
def _in_a_clean_place(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("NCCL_", "TORCH_", "PET_", "MASTER_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("no_proxy", "*")
    # Run in the background, pytest ignores Ctrl-C, and so would all that it starts.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
