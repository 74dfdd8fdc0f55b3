import uuid
from types import SimpleNamespace

import pytest

from tests.server.calls import Api, lost_gpu


@pytest.fixture(scope="package")
def api(server_url):
    with Api(server_url) as client:
        yield client


@pytest.fixture(scope="package")
def history(api):
    """A workload with a simulated run on 8 GPUs and a slower one, and another with a real job that lost a GPU."""
    drill, training, host = (f"w{uuid.uuid4().hex[:12]}x" for _ in range(3))
    fast, slow = (api.simulated(name, drill, gpus=8, nodes=2, seed=1) for name in ("healthy", "straggler"))
    api.put(f"/api/baselines/{drill}", json={"run_id": fast["id"]}).raise_for_status()
    lost = api.diagnosed(lost_gpu(12, host), workload=training, name="lost", labels="team=infra")
    return SimpleNamespace(drill=drill, training=training, node=f"{host}07", fast=fast, slow=slow, lost=lost)
