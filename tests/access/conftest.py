import pytest

from tests.access.callers import READ_TOKEN, TOKEN, bearer
from tests.access.secured import Certificates
from tests.server.calls import JOB, Api
from tests.servers import Rankscope


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """An embedded server with both tokens."""
    with Rankscope(tmp_path_factory.mktemp("guarded"), token=TOKEN, read_token=READ_TOKEN) as started:
        yield started.ready()


@pytest.fixture(scope="session")
def runs(guarded):
    """The ids of an uploaded run that failed on node07, and of a healthy one of the workload `w`."""
    with Api(guarded.url, headers=bearer(TOKEN)) as api:
        return api.diagnosed(JOB)["id"], api.simulated("healthy", "w", gpus=8)["id"]


@pytest.fixture
def owner(guarded):
    with Api(guarded.url, headers=bearer(TOKEN)) as client:
        yield client


@pytest.fixture
def reader(guarded):
    with Api(guarded.url, headers=bearer(READ_TOKEN)) as client:
        yield client


@pytest.fixture
def stranger(guarded):
    with Api(guarded.url) as client:
        yield client


@pytest.fixture
def anyio_backend():
    return "asyncio"
