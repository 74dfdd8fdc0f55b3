from contextlib import ExitStack

import pytest

from rankscope_simulator.exporter import SimulatedExporter
from tests.guardian.guarding import Nodes
from tests.kubernetes import kubernetes_cluster
from tests.shipped_rbac import shipped_kubeconfig


@pytest.fixture(scope="package")
def own_cluster():
    """Not the one that other tests share: a guardian counts all Nodes, and would cordon the probe's stragglers."""
    with kubernetes_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="package")
def as_guardian(own_cluster):
    return {"KUBECONFIG": shipped_kubeconfig(own_cluster, "rankscope-guardian")}


@pytest.fixture
def nodes(own_cluster):
    yield Nodes(own_cluster)
    Nodes(own_cluster).remove_all()


@pytest.fixture
def exporters():
    """Starts one for each name."""
    with ExitStack() as stack:
        yield lambda *names: {name: stack.enter_context(SimulatedExporter(name, gpus=2)) for name in names}


@pytest.fixture
def anyio_backend():
    return "asyncio"
