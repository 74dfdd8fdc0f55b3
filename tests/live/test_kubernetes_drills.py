"""Slow drills, each on an API server of its own. RANKSCOPE_DRILLS=1 runs them."""

import asyncio
import signal
import subprocess
from contextlib import ExitStack, aclosing

import pytest
from lightkube.resources.core_v1 import Event

from rankscope_cluster.client import async_client
from rankscope_cluster.watching import Listed, watch
from tests import lines
from tests.kubelet import Kubelet
from tests.kubernetes import kubernetes_cluster, program
from tests.live.kubernetes_jobs import (
    BAD_MEMORY,
    Namespace,
    blame,
    diagnosed,
    ended,
    install_crd,
    log_of,
    run_id,
    status,
    template,
)
from tests.server.calls import Api
from tests.servers import PATIENCE_S, Process, Rankscope, eventually
from tests.shipped_rbac import shipped_kubeconfig

pytestmark = pytest.mark.drill


@pytest.fixture
def kubelet(monkeypatch):
    with kubernetes_cluster() as cluster, Kubelet(cluster) as kubelet:
        for node in ("gpu1", "gpu2"):
            kubelet.add_node(node)
        monkeypatch.setenv("KUBECONFIG", str(shipped_kubeconfig(cluster, "rankscope-collector")))
        yield kubelet


def test_the_real_job_controller_fails_a_job_and_clears_it_away(kubelet, tmp_path):
    cluster, space = kubelet.cluster, Namespace(kubelet.cluster)
    controllers = [program("kube-controller-manager"), f"--kubeconfig={cluster.kubeconfig()}", "--secure-port=0"]
    controllers += ["--leader-elect=false", "--controllers=job,garbagecollector,ttl-after-finished"]

    def pods():
        return [{"kind": "Pod"} | pod for pod in cluster.api.get(space.path("Pod")).json()["items"]]

    with (
        Process(controllers, tmp_path / "controllers.log"),
        Rankscope(tmp_path, "--kubernetes") as server,
        Api(server.ready().url) as api,
    ):
        shape = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
        job = space.job("train", backoffLimit=0, ttlSecondsAfterFinished=0, **shape)
        waiting, failing = eventually(lambda: len(found := pods()) == 2 and found)
        names = [pod["metadata"]["name"] for pod in (waiting, failing)]
        kubelet.logs[names[0]] = log_of("train-0", "0-3")
        kubelet.logs[names[1]] = log_of("train-1", "4-7", *lines.raises("6", BAD_MEMORY))
        for pod, name, node in zip((waiting, failing), names, ("gpu1", "gpu2"), strict=True):
            cluster.create(space.path("Pod", name) + "/binding", {"metadata": {"name": name}, "target": {"name": node}})
            space.set_status(pod, status("Running"))
        space.set_status(failing, status("Failed", ended(1)))
        eventually(lambda: names[0] in kubelet.served, "the controller to delete the other pod")
        space.set_status(waiting, status("Failed", ended(137, -30)))
        space.delete(waiting)
        eventually(lambda: not pods(), "the Job to be cleared away")

        run = diagnosed(api, job)
        assert blame(run) == ("gpu_memory_error", [(names[1], "gpu2")])
        assert "missing" not in run["labels"]
        assert not any(names[0] == one["pod"] for finding in run["findings"] for one in finding["culprits"])


def test_two_replicas_a_late_crd_an_api_restart_and_a_deleted_run(kubelet, tmp_path, nats_url, new_database):
    cluster, space = kubelet.cluster, Namespace(kubelet.cluster)
    urls = {"nats_url": nats_url, "database_url": new_database()}
    with ExitStack() as stack:
        server = stack.enter_context(Rankscope(tmp_path, "--kubernetes", **urls))
        replica = stack.enter_context(Rankscope(tmp_path, "ingest", "--kubernetes", **urls)).ready()
        api = stack.enter_context(Api(server.ready().url))
        first = space.failed_job("first", kubelet, "gpu1")
        diagnosed(api, first)
        api.delete(f"/api/runs/{run_id(first)}").raise_for_status()

        install_crd(cluster, "PyTorchJob")
        late = space.end(space.add("PyTorchJob", "late", {"pytorchReplicaSpecs": {"Master": {"template": template()}}}))
        assert diagnosed(api, late)["labels"]["missing"] == "pods: none was seen"

        replica.stop()
        server.child.send_signal(signal.SIGSTOP)  # so that the job fails before it is back
        try:
            cluster.stop()
            cluster.start()
            meanwhile = space.failed_job("meanwhile", kubelet, "gpu2")
        finally:
            server.child.send_signal(signal.SIGCONT)
        stack.enter_context(Rankscope(tmp_path, "ingest", "--kubernetes", **urls)).ready()
        assert blame(diagnosed(api, meanwhile)) == ("gpu_out_of_memory", [("meanwhile-x7k2p", "gpu2")])
        last = space.failed_job("last", kubelet, "gpu1")
        diagnosed(api, last)

        assert sorted(api.listed()) == sorted(map(run_id, (late, meanwhile, last)))
        for run in api.listed():
            assert [event["type"] for event in api.events_of(run)].count("run.submitted") == 1
        assert server.output.count("this cluster has no jobsets") <= 2


def test_a_real_410(kubelet):
    """Events have no watch cache, so a watch from before a compaction is refused."""
    cluster, space = kubelet.cluster, Namespace(kubelet.cluster)

    async def drill():
        client = async_client()
        async with asyncio.timeout(PATIENCE_S), aclosing(watch(client, Event, namespace=space.name)) as items:
            assert await anext(items) == Listed([])
            for number in range(3):
                job = space.job(f"job-{number}")
                space.event(job, "Missed", "while no watch was open")
            compact = [program("etcdctl"), f"--endpoints={cluster.etcd_url}", "compact"]
            await asyncio.to_thread(subprocess.check_call, [*compact, job["metadata"]["resourceVersion"]])
            assert "410" in (await anext(items)).why
            assert len((await anext(items)).objects) == 3
            space.event(job, "Seen", "by the new watch")
            assert (await anext(items)).object.reason == "Seen"
        await client.close()

    asyncio.run(drill())
