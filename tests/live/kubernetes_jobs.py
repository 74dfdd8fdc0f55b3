"""Made-up jobs on a real API server. The test plays their controllers and kubelets."""

import secrets
import time
from datetime import UTC, datetime
from urllib.parse import urlsplit

from rankscope_ingest.live.kubernetes.submitting import run_id_of
from rankscope_simulator.exporter import SimulatedExporter
from tests import lines
from tests.kubelet import MERGE
from tests.servers import eventually

SECRET = "correct-horse-battery"
GPUS = {"nvidia.com/gpu": "4"}
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
BAD_MEMORY = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
VERSIONS = {"Job": "batch/v1", "JobSet": "jobset.x-k8s.io/v1alpha2", "PyTorchJob": "kubeflow.org/v1"}


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def template(limits=GPUS, restart="Never"):
    container = {"name": "train", "image": "train:1", "resources": {"limits": limits}}
    container |= {"env": [{"name": "PLAIN", "value": SECRET}], "args": [SECRET]}
    return {"spec": {"containers": [container], "restartPolicy": restart}}


def ended(code, ago_s=0, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": ago(ago_s), "containerID": "c://1"}}


def status(phase, state=None, last=None, restarts=0):
    container = {"name": "train", "image": "train:1", "imageID": "", "ready": False, "restartCount": restarts}
    container |= {"state": state or {"running": {"startedAt": ago(60)}}, "lastState": last or {}}
    return {"phase": phase, "containerStatuses": [container]}


def log_of(host, ranks, *ending):
    """Of the four ranks that call their host `host`, as the kubelet stamps it."""
    start = [host + line[line.index(":") :] for line in lines.init(ranks, 8)]
    stamp = ago(5).removesuffix("Z")
    return "".join(f"{stamp}.{number:09}Z {line}\n" for number, line in enumerate([*start, *ending]))


def install_crd(cluster, kind):
    (group, version), plural = VERSIONS[kind].split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [served]}
    crd = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    eventually(lambda: cluster.api.get(f"/apis/{VERSIONS[kind]}/{plural}").is_success, f"{plural} to be served")


def run_id(job):
    return run_id_of(job["metadata"]["uid"])


class Namespace:
    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"ml-{secrets.token_hex(4)}"
        cluster.create("/api/v1/namespaces", {"metadata": {"name": self.name}})
        cluster.create(f"/api/v1/namespaces/{self.name}/serviceaccounts", {"metadata": {"name": "default"}})

    def path(self, kind, name=""):
        root = f"/apis/{VERSIONS[kind]}" if kind in VERSIONS else "/api/v1"
        return f"{root}/namespaces/{self.name}/{kind.lower()}s/{name}".removesuffix("/")

    def add(self, kind, name, spec, owner=None, **metadata):
        if owner:
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
            metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
        body = {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": {"name": name, **metadata}}
        return self.cluster.create(self.path(kind), body | {"spec": spec})

    def job(self, name, limits=GPUS, owner=None, labels=None, **spec):
        return self.add("Job", name, {"template": template(limits)} | spec, owner, labels=labels)

    def pod(self, owner, name, node, state, index=None, limits=GPUS, restart="Never", **metadata):
        metadata["annotations"] = {"last-applied": SECRET}
        if index is not None:
            metadata["annotations"]["batch.kubernetes.io/job-completion-index"] = str(index)
        pod = self.add("Pod", name, template(limits, restart)["spec"] | {"nodeName": node}, owner, **metadata)
        return self.set_status(pod, state)

    def set_status(self, found, state):
        path = self.path(found["kind"], found["metadata"]["name"]) + "/status"
        answer = self.cluster.api.patch(path, json={"status": state}, headers=MERGE)
        assert answer.is_success, answer.text
        return answer.json()

    def end(self, job, *kinds, reason="BackoffLimitExceeded", ago_s=0, **more):
        condition = {"status": "True", "reason": reason, "message": reason, "lastTransitionTime": ago(ago_s)}
        kinds = kinds or (("FailureTarget", "Failed") if job["kind"] == "Job" else ("Failed",))
        state = {"startTime": ago(ago_s + 60), "conditions": [condition | {"type": kind} for kind in kinds]}
        return self.set_status(job, state | more)

    def delete(self, found, grace_s=0):
        path = self.path(found["kind"], found["metadata"]["name"])
        options = {"gracePeriodSeconds": grace_s, "propagationPolicy": "Background"}
        self.cluster.api.delete(path, params=options).raise_for_status()

    def event(self, about, reason, message, kind="Warning"):
        name, is_node = about["metadata"]["name"], about["kind"] == "Node"
        involved = {"kind": about["kind"], "name": name, "uid": name if is_node else about["metadata"]["uid"]}
        event = {"metadata": {"generateName": f"{name}."}, "type": kind, "reason": reason, "message": message}
        event |= {"involvedObject": involved | ({} if is_node else {"namespace": self.name}), "lastTimestamp": ago(0)}
        self.cluster.create("/api/v1/namespaces/default/events" if is_node else self.path("Event"), event)

    def exporter(self, stack, node):
        """A pod that leads to a stand-in on loopback. Both last as long as the stack."""
        exporter = stack.enter_context(SimulatedExporter(node, 4, simulated=False))
        port = {"name": "metrics", "containerPort": urlsplit(exporter.url).port}
        spec = {"nodeName": node, "containers": [{"name": "exporter", "image": "dcgm:1", "ports": [port]}]}
        pod = self.add("Pod", f"exporter-{node}", spec, labels={"app": "nvidia-dcgm-exporter"})
        self.set_status(pod, {"phase": "Running", "podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]})
        stack.callback(self.delete, pod)
        return exporter

    def failed_job(self, name, kubelet, node, ago_s=0):
        """Of one pod, whose rank 2 runs out of memory."""
        job, pod = self.job(name), f"{name}-x7k2p"
        kubelet.logs[pod] = log_of(pod, "0-3", *lines.raises("2", OUT_OF_MEMORY))
        self.pod(job, pod, node, status("Failed", ended(1, ago_s)))
        return self.end(job, ago_s=ago_s)


def diagnosed(api, job):
    eventually(lambda: api.get(f"/api/runs/{run_id(job)}").is_success, f"a run of {job['metadata']['name']}")
    return api.ended(run_id(job))


def blame(run):
    return run["verdict"]["cause"], [(one["pod"], one["host"]) for one in run["verdict"]["culprits"]]
