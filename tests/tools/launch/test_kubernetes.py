"""`launch --on kubernetes`, on a real API server. The test plays the Job controller and the kubelet."""

import gzip
import json
import os
import re
import secrets
import signal
import ssl
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from tests.servers import PATIENCE_S, eventually
from tests.tools.launch.launches import ODD_WORDS, here, refusal, result_of, started

pytest_plugins = ["tests.kubernetes"]

ON = ("--on=kubernetes", "--image=train:1", "--nodes=2", "--gpus-per-node=8")


class Space:
    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"launch-{secrets.token_hex(4)}"
        self.core, self.jobs = f"/api/v1/namespaces/{self.name}", f"/apis/batch/v1/namespaces/{self.name}/jobs"
        self.options = (*ON, f"--namespace={self.name}")
        cluster.create("/api/v1/namespaces", {"metadata": {"name": self.name}})
        cluster.create(f"{self.core}/serviceaccounts", {"metadata": {"name": "default"}})

    def objects(self):
        return [
            its for path in (self.jobs, f"{self.core}/services") for its in self.cluster.api.get(path).json()["items"]
        ]

    def job(self):
        return eventually(lambda: len(found := self.objects()) == 2 and found[0])

    def add_pod(self, job, index, status, node=None):
        template, name = job["spec"]["template"], f"{job['metadata']['name']}-{index}-x7k2p"
        pod = {"metadata": template["metadata"] | {"name": name}, "spec": template["spec"] | {"nodeName": node}}
        self.cluster.create(f"{self.core}/pods", pod)
        self.set_status(name, status)
        return name

    def set_status(self, name, status):
        merge = {"Content-Type": "application/merge-patch+json"}
        self.cluster.api.patch(
            f"{self.core}/pods/{name}/status", json={"status": status}, headers=merge
        ).raise_for_status()


@pytest.fixture
def space(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig()))
    return Space(cluster)


@pytest.fixture
def kubelet(cluster):
    """Two nodes on loopback, and the logs that they serve, by pod."""
    logs = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            lines = logs[self.path.split("/")[3]].splitlines(keepends=True)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"".join(b"2026-03-28T16:19:30.120000000Z " + line for line in lines))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*(cluster.folder / "certs" / f"apiserver.{part}" for part in ("crt", "key")))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        nodes = [f"gpu{number}-{secrets.token_hex(2)}" for number in range(2)]
        for node in nodes:
            cluster.create("/api/v1/nodes", {"metadata": {"name": node}, "status": status})
        yield nodes, logs
        server.shutdown()


def run_container(container, index, **overrides):
    variables = {entry["name"]: entry.get("value", str(index)) for entry in container["env"]}

    def expanded(word):
        return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", word)

    environment = {"PATH": os.environ["PATH"]} | {name: expanded(its) for name, its in variables.items()} | overrides
    words = map(expanded, container["command"] + container["args"])
    return subprocess.run(list(words), env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)


def ended(code):
    state = {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed"}}
    container = {"name": "job", "image": "train:1", "imageID": "", "ready": False, "restartCount": 0, "state": state}
    return {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}


def test_the_api_server_accepts_what_a_dry_run_prints_and_arguments_stay_text(space):
    words = [*ODD_WORDS, "$(NCCL_DEBUG)", "y", "on"]
    done = here("launch", *space.options, "--set=exclude=a,b", "--dry-run", "--", "printf", "%s|", *words)
    assert not space.objects()
    headers, strict = {"Content-Type": "application/yaml"}, {"fieldValidation": "Strict"}
    for path, text in zip((space.jobs, f"{space.core}/services"), done.stdout.split("\n---\n"), strict=True):
        answer = space.cluster.api.post(path, content=text, headers=headers, params=strict)
        assert answer.status_code == 201, answer.text
    job, service = space.objects()
    pod = job["spec"]["template"]
    assert run_container(pod["spec"]["containers"][0], 0).stdout.decode() == "|".join([*words, ""])
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    first_pod = f"{job['metadata']['name']}-0.{service['metadata']['name']}"
    assert {"name": "PET_MASTER_ADDR", "value": first_pod} in pod["spec"]["containers"][0]["env"]
    assert pod["spec"]["subdomain"] == service["metadata"]["name"]
    assert [its["kind"] for its in yaml.safe_load_all(done.stdout)] == ["Job", "Service"]


def test_the_pods_logs_and_dumps_are_gathered_and_the_job_is_removed(space, kubelet):
    nodes, logs = kubelet
    script = """
        seq 500 > "$TORCH_FR_DUMP_TEMP_FILE$PET_NODE_RANK"
        [ "$PET_NODE_RANK" = 0 ] || { echo "[rank1]: torch.OutOfMemoryError: CUDA out of memory."; exit 1; }
    """
    command = ("sh", "-c", script, "--api-key", "hunter2")
    with started(*space.options, "--out=run", "--set=HF_TOKEN=hunter2", "--", *command) as process:
        job = space.job()
        pods = [space.add_pod(job, index, {"phase": "Running"}, node) for index, node in enumerate(nodes)]
        for index, pod in enumerate(pods):
            container = job["spec"]["template"]["spec"]["containers"][0]
            done = run_container(container, index, TORCH_FR_DUMP_TEMP_FILE=f"{Path.cwd()}/pod{index}_")
            logs[pod] = done.stdout
            space.set_status(pod, ended(done.returncode))
        result = result_of(process)
    [culprit] = result["verdict"]["culprits"]
    assert (result["verdict"]["cause"], culprit["pod"], culprit["host"]) == ("gpu_out_of_memory", pods[1], nodes[1])
    with tarfile.open("run/evidence.tgz") as archive:
        assert archive.extractfile(f"{pods[1]}/trace_rank_1").read() == Path("pod1_1").read_bytes()
    assert b"hunter2" not in gzip.decompress(Path("run/evidence.tgz").read_bytes())
    assert not space.objects()


def test_an_image_that_cannot_be_pulled_is_not_waited_for(space):
    waiting = {"waiting": {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "train:1"'}}
    status = {"phase": "Pending", "containerStatuses": [ended(0)["containerStatuses"][0] | {"state": waiting}]}
    with started(*space.options, "--", "torchrun", "train.py") as process:
        space.add_pod(space.job(), 0, status)
        result = result_of(process)
    assert (result["exit_code"], result["verdict"]["cause"], space.objects()) == (1, "not_started", [])
    assert "train:1" in result["verdict"]["summary"]


def test_a_job_that_gets_no_pods_is_withdrawn(space):
    done = here("launch", *space.options, "--time-limit=1", "--format=json", "--", "torchrun", "train.py")
    verdict = json.loads(done.stdout)["verdict"]
    assert (verdict["cause"], space.objects()) == ("not_started", [])
    assert "0 of its 2 pods" in verdict["summary"]


def test_ctrl_c_removes_the_job_and_its_service(space):
    with started(*space.options, "--", "torchrun", "train.py") as process:
        space.job()
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, space.objects()) == (130, [])


def test_a_right_that_is_lacking_is_named_and_nothing_is_left(space, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(space.cluster.kubeconfig_that_may(["create", "delete"], "jobs", "batch")))
    assert "cannot create the Service: Kubernetes answered 403" in refusal(*space.options, "--", "torchrun", "train.py")
    assert (space.objects(), list(Path().iterdir())) == ([], [])
