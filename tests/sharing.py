"""How pytest's processes share the machine."""

import fcntl
from pathlib import Path

import pytest
from xdist.scheduler import LoadFileScheduling

# They judge how long real work takes, so no other test runs beside them.
_TIMED = ("tests/torch_jobs/", "tests/tools/probe/", "tests/tools/launch/test_local.py", "tests/tools/collect/")


def _is_timed(item):
    return item is not None and item.nodeid.startswith(_TIMED)


class _TimedTogether(LoadFileScheduling):
    """So the other processes are waited for once."""

    def _split_scope(self, nodeid):
        return "timed" if nodeid.startswith(_TIMED) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _TimedTogether(config, log) if config.option.dist == "loadfile" else None


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(_Turns(Path(config.option.basetemp).parent))


class _Turns:
    def __init__(self, shared):
        self._running, self._next_up = ((shared / name).open("w") for name in ("running.lock", "next.lock"))
        self._is_alone = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item, nextitem):
        if not self._is_alone:
            fcntl.flock(self._next_up, fcntl.LOCK_EX)  # or a test that needs the machine could wait for ever
            fcntl.flock(self._running, fcntl.LOCK_EX if _is_timed(item) else fcntl.LOCK_SH)
            fcntl.flock(self._next_up, fcntl.LOCK_UN)
        self._is_alone = _is_timed(item) and _is_timed(nextitem)
        try:
            return (yield)
        finally:
            if not self._is_alone:
                fcntl.flock(self._running, fcntl.LOCK_UN)

    def pytest_unconfigure(self):
        self._running.close()
        self._next_up.close()
