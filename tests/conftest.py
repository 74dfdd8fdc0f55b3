"""Fixtures for any test that needs a server. `tests.servers` is imported late, so that other tests do not pay for it."""

import gc
import os
import uuid

import pytest

from tests.drills import IS_DRILL

# Text is wrapped to this width, which a shell may export, and which readline does behind `os.environ`'s back.
os.environ.pop("COLUMNS", None)
os.unsetenv("COLUMNS")

pytest_plugins = ["tests.sharing"]


def pytest_collection_finish():
    gc.freeze()  # or the collector would go over every module and test again and again


def pytest_itemcollected(item):
    if (quick := item.get_closest_marker("quick_on")) and hasattr(item, "callspec"):
        backends = {value for value in item.callspec.params.values() if value in ("embedded", "cluster")}
        if backends - set(quick.args):
            item.add_marker("drill")


def pytest_runtest_setup(item):
    if item.get_closest_marker("drill") and not IS_DRILL:
        pytest.skip("a drill: set RANKSCOPE_DRILLS=1")


# A module may import from it before naming it as a plugin.
pytest.register_assert_rewrite("tests.browser")


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    """An embedded `rankscope serve` with no token. Tests share it, so tell your runs apart by a workload of your own."""
    from tests.servers import Deployment

    with Deployment(tmp_path_factory.mktemp("server")) as deployment:
        yield deployment.url


@pytest.fixture(scope="session")
def postgres_url():
    from tests.servers import postgres_server

    with postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def new_database(postgres_url):
    """Makes an empty Postgres database, and returns its URL."""
    from tests.servers import postgres_rows

    def create(name=None):
        name = name or f"test_{uuid.uuid4().hex}"
        postgres_rows(f"{postgres_url}/postgres", f"CREATE DATABASE {name}")
        return f"{postgres_url}/{name}"

    return create


@pytest.fixture
def nats_url():
    """An empty NATS server with JetStream."""
    from tests.servers import nats_server

    with nats_server() as url:
        yield url
