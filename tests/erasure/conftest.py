from contextlib import ExitStack

import pytest

from tests.erasure.site import Site
from tests.server.conftest import BACKENDS, anyio_backend, database, log, new_backend, urls
from tests.servers import Nats
from tests.webhook import Webhook

__all__ = ["anyio_backend", "database", "log", "new_backend", "urls"]


@pytest.fixture(scope="package", params=BACKENDS)
def shared_site(request, tmp_path_factory):
    with ExitStack() as stack:
        cluster = ()
        if request.param == "cluster":
            cluster = stack.enter_context(Nats()), request.getfixturevalue("new_database")()
        site = Site(tmp_path_factory.mktemp(request.param), stack.enter_context(Webhook()), *cluster)
        stack.callback(site.stop)
        yield site


@pytest.fixture
def site(shared_site):
    if not shared_site.servers:
        shared_site.start()
    return shared_site
