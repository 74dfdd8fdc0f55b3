"""Every live part at once, on NATS and Postgres, each under its shipped account. Pods' logs come from a stand-in."""

import json
import secrets
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from tests import lines
from tests.kubelet import Kubelet
from tests.live.kubernetes_jobs import BAD_MEMORY, Namespace, diagnosed, ended, log_of, status
from tests.server.calls import Api
from tests.servers import Process, Rankscope, eventually, free_port
from tests.shipped_rbac import shipped_kubeconfig
from tests.webhook import SECRET, Webhook

pytest_plugins = ["tests.kubernetes"]
pytestmark = pytest.mark.drill


def scraping_prometheus(stack, folder, exporters):
    address, targets = f"127.0.0.1:{free_port()}", [urlsplit(exporter.url).netloc for exporter in exporters]
    job = {"job_name": "dcgm", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (folder / "scrape.yml").write_text(json.dumps({"scrape_configs": [job]}))
    command = ["prometheus", "--config.file=scrape.yml", f"--web.listen-address={address}"]
    process = stack.enter_context(Process(command, folder / "prometheus.log", cwd=folder))
    process.wait_for(lambda: all(exporter.scrapes > 1 for exporter in exporters))
    return f"http://{address}"


def test_a_failed_job_is_diagnosed_and_its_node_cordoned_and_each_is_posted_once(
    cluster, nats_url, new_database, tmp_path, monkeypatch
):
    monkeypatch.setenv("TZ", "EST5")  # the kubelet's stamps name their zone, so the server's must not matter
    stores, space, operator = (
        {"nats_url": nats_url, "database_url": new_database()},
        Namespace(cluster),
        Namespace(cluster),
    )
    with ExitStack() as stack:
        kubelet, hook = stack.enter_context(Kubelet(cluster)), stack.enter_context(Webhook(*[(503, {}, "")] * 2))
        nodes = [kubelet.add_node(f"gpu-{secrets.token_hex(3)}-{number}.example") for number in range(2)]
        prometheus = scraping_prometheus(stack, tmp_path, [operator.exporter(stack, node) for node in nodes])

        def serve(account, *flags):
            monkeypatch.setenv("KUBECONFIG", str(shipped_kubeconfig(cluster, f"rankscope-{account}")))
            return stack.enter_context(Rankscope(tmp_path, *flags, notify=hook.url, **stores)).ready()

        flags = ("--kubernetes", "--namespace", space.name, "--exporter-namespace", operator.name, "--interval", 1)
        server, guardian = (
            serve("collector", *flags, "--prometheus", prometheus),
            serve("guardian", "guardian", "--enforce"),
        )
        api, job = stack.enter_context(Api(server.url)), space.job("llama")
        kubelet.logs["llama-0-aaaaa"] = log_of("llama-0", "0-3", *lines.lost_peer("0-3"))
        kubelet.logs["llama-1-bbbbb"] = log_of("llama-1", "4-7", *lines.raises("6", BAD_MEMORY))
        for index, pod in enumerate(kubelet.logs):
            space.pod(job, pod, nodes[index], status("Failed", ended(1)), index)
        space.end(job)

        server.wait_for(lambda: diagnosed(api, job)["revision"] > 1)
        run = diagnosed(api, job)
        assert "prometheus/dcgm.prom" in [one["file"] for one in run["inputs"]]
        assert [bool(cluster.node(node)["spec"].get("unschedulable")) for node in nodes] == [False, True]
        eventually(lambda: len(hook.posts) >= 4)
    verdict, hold = sorted(hook.posts[2:], key=lambda post: post["type"])
    assert (verdict["run_id"], verdict["verdict"]["cause"]) == (run["id"], "gpu_memory_error")
    assert hold["text"].startswith(f"Node {nodes[1]} was cordoned") and hold["reasons"][0]["run_id"] == run["id"]
    assert not any(word in server.output + guardian.output for word in (SECRET, "(403)", "Traceback"))
