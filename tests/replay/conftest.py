"""`site` comes once for each backend."""

import asyncio
from dataclasses import replace

import pytest

from rankscope.server.settings import Storage


class Site:
    """Where a server keeps its data."""

    def __init__(self, storage, new_database=None):
        self.storage, self._new_database = storage, new_database

    async def lose_the_tables(self):
        if self._new_database:
            self.storage = replace(self.storage, database_url=await asyncio.to_thread(self._new_database))
        else:
            for path in self.storage.folder.glob("tables.db*"):
                path.unlink()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def embedded(tmp_path):
    return Site(Storage(tmp_path / "data"))


@pytest.fixture
def cluster(nats_url, new_database):
    return Site(Storage(None, nats_url, new_database()), new_database)


@pytest.fixture(params=["embedded", "cluster"])
def site(request):
    return request.getfixturevalue(request.param)
