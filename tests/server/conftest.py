"""Every fixture here comes once for each backend, so that one suite holds both to the same contract."""

import uuid

import pytest

from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_eventlog.log import EventLog
from rankscope_store.database import Database
from tests.server.calls import Api
from tests.servers import Deployment, nats_server

BACKENDS = ["embedded", "cluster"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def embedded_deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("embedded")) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def cluster_deployment(tmp_path_factory, new_database):
    folder = tmp_path_factory.mktemp("cluster")
    with nats_server() as nats_url, Deployment(folder, nats_url=nats_url, database_url=new_database()) as deployment:
        yield deployment


@pytest.fixture(params=BACKENDS)
def deployment(request):
    """Running processes, shared between tests. As one fixture with a parameter, they would start anew at each change."""
    return request.getfixturevalue(f"{request.param}_deployment")


@pytest.fixture
def api(deployment):
    with Api(deployment.url) as client:
        yield client


@pytest.fixture(params=BACKENDS)
def urls(request):
    """The settings of an empty backend."""
    if request.param == "embedded":
        return {}
    return {"nats_url": request.getfixturevalue("nats_url"), "database_url": request.getfixturevalue("new_database")()}


@pytest.fixture
def new_backend(urls, tmp_path):
    return lambda: JetStreamBackend(urls["nats_url"], loan_s=2) if urls else EmbeddedBackend(tmp_path / "data")


@pytest.fixture
async def log(new_backend):
    log = EventLog(new_backend())
    await log.backend.open()
    yield log
    await log.backend.close()


@pytest.fixture
async def database(urls, tmp_path):
    database = Database.postgres(urls["database_url"]) if urls else Database.sqlite(tmp_path / "tables.db")
    await database.open()
    yield database
    await database.close()


@pytest.fixture
def unique():
    return uuid.uuid4().hex
