"""The scripts of the training Job and of the probe, as plain processes. The tests stand in for kubelets."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.deploy.manifests import DEPLOY, built, container_of, plain_variables, pod_of, workloads
from tests.kubernetes import program
from tests.servers import PATIENCE_S, Process, free_port
from tests.shipped_rbac import NAMESPACE, apply_shipped_rbac

pytest_plugins = ["tests.kubernetes"]
TRAINING = DEPLOY / "lab" / "training"


def test_dumps_leave_through_the_log_also_at_sigterm(tmp_path):
    (dumps := tmp_path / "dumps").mkdir()
    (out := tmp_path / "out").mkdir()
    job = """trap 'echo stuck > "${TORCH_FR_DUMP_TEMP_FILE}3"; exit 7' TERM; echo up; while :; do sleep 0.05; done"""
    environment = os.environ | {"TORCH_FR_DUMP_TEMP_FILE": f"{dumps}/trace_rank_"}
    with Process(["sh", TRAINING / "run.sh", "sh", "-c", job], tmp_path / "log", env=environment) as pod:
        pod.wait_for(lambda: pod.output)
        assert pod.stop() == 7
    unpack = "sed -n 's/^flight-recorder //p' | base64 -d | tar -xzif -"
    assert unpack in (DEPLOY.parent / "docs/reference/lab.md").read_text()
    subprocess.run(unpack, shell=True, input=2 * pod.output, text=True, cwd=out, check=True)  # as from two pods
    assert (out / "trace_rank_3").read_text() == "stuck\n"


@pytest.mark.drill
@pytest.mark.parametrize(("drill", "cause"), [((), "healthy"), (("--crash-rank", "1"), "application_error")])
def test_the_training_job_on_cpus_is_diagnosed(tmp_path, drill, cause):
    container = container_of("lab/training", "training")
    (logs := tmp_path / "logs").mkdir()
    (dumps := tmp_path / "dumps").mkdir()
    here = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "HOME": str(tmp_path),
        "GLOO_SOCKET_IFNAME": "lo",
        "PET_LOCAL_ADDR": "127.0.0.1",
        "PET_MASTER_ADDR": "127.0.0.1",
        "PET_MASTER_PORT": str(free_port()),
        "PET_NPROC_PER_NODE": "1",
        "TORCH_FR_DUMP_TEMP_FILE": f"{dumps}/trace_rank_",
    }
    command = [word.replace("/lab/", f"{TRAINING}/") for word in container["command"] + container["args"]]
    command += ["--steps", "40", "--width", "64", "--batch-size", "8", *drill]
    with ExitStack() as stack:
        environments = [plain_variables(container) | here | {"PET_NODE_RANK": rank} for rank in "01"]
        pods = [
            stack.enter_context(Process(command, logs / f"training-{rank}.log", env=environment))
            for rank, environment in enumerate(environments)
        ]
        assert [pod.child.wait(PATIENCE_S) for pod in pods] == [int(bool(drill))] * 2, pods[0].output
    diagnose = [sys.executable, "-m", "rankscope", "diagnose", logs, "--format", "json"]
    report = json.loads(subprocess.run(diagnose, capture_output=True).stdout)
    assert report["verdict"]["cause"] == cause
    assert [culprit["rank"] for culprit in report["verdict"]["culprits"]] == [1] * bool(drill)
    assert report["metrics"]["step_time_s"] > 0


@pytest.mark.drill
def test_the_probes_script_gives_its_job_the_running_servers(cluster, tmp_path):
    apply_shipped_rbac(cluster)
    core, jobs = f"/api/v1/namespaces/{NAMESPACE}", f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
    cluster.api.post(f"{core}/serviceaccounts", json={"metadata": {"name": "default"}})  # it may be there
    [daemons] = workloads(built("lab/probe"))
    cluster.create(f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets", daemons)

    def set_status(path, status):
        merge = {"Content-Type": "application/merge-patch+json"}
        answer = cluster.api.patch(f"{path}/status", json={"status": status}, headers=merge)
        assert answer.is_success, answer.text

    def add_pod(workload, name, status, **spec):
        metadata = workload["spec"]["template"]["metadata"] | {"name": name}
        cluster.create(f"{core}/pods", {"metadata": metadata, "spec": pod_of(workload) | spec})
        set_status(f"{core}/pods/{name}", status)

    add_pod(daemons, "probe-a", {"phase": "Running", "podIP": "192.0.2.1"}, nodeName="007")
    add_pod(daemons, "probe-b", {"phase": "Running", "podIP": "2001:db8::2"}, nodeName="gpu2")
    add_pod(daemons, "probe-c", {"phase": "Pending"}, nodeName="gpu3")
    path = os.pathsep.join([str(Path(program("kubectl")).parent), os.environ["PATH"]])
    environment = {"PATH": path, "KUBECONFIG": str(cluster.kubeconfig()), "HOME": str(tmp_path)}
    with Process([DEPLOY / "lab/probe/run.sh", "--annotate-stragglers"], tmp_path / "log", env=environment) as script:
        [job] = script.wait_for(lambda: cluster.api.get(jobs).json()["items"])
        ended = {"name": "rankscope", "state": {"terminated": {"exitCode": 1}}}
        add_pod(job, "prober", {"phase": "Failed", "containerStatuses": [ended]})
        failed = [{"type": kind, "status": "True"} for kind in ("FailureTarget", "Failed")]
        started = job["metadata"]["creationTimestamp"]
        set_status(f"{jobs}/{job['metadata']['name']}", {"conditions": failed, "failed": 1, "startTime": started})
        assert script.child.wait(PATIENCE_S) == 1, script.output
    assert pod_of(job)["containers"][0]["args"][-2:] == ["/etc/probe/nodes.yaml", "--annotate-stragglers"]
    assert yaml.safe_load(cluster.api.get(f"{core}/configmaps/probe-nodes").json()["data"]["nodes.yaml"])["nodes"] == [
        {"name": "007", "address": "192.0.2.1:7373"},
        {"name": "gpu2", "address": "[2001:db8::2]:7373"},
    ]
