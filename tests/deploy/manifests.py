"""The objects that deploy/ makes."""

import os
import subprocess
from functools import cache
from pathlib import Path

import yaml

from tests.kubernetes import program

DEPLOY = Path(__file__).parents[2] / "deploy"
KUSTOMIZATIONS = sorted(
    str(path.parent.relative_to(DEPLOY))
    for path in DEPLOY.rglob("kustomization.yaml")
    if yaml.safe_load(path.read_text())["kind"] == "Kustomization"
)


@cache
def built(folder):
    command = [program("kubectl"), "kustomize", DEPLOY / folder]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"KUBECONFIG": os.devnull})
    assert done.returncode == 0 and not done.stderr, done.stderr
    return list(yaml.load_all(done.stdout, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


def workloads(objects):
    return [one for one in objects if "template" in one.get("spec", {})]


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def container_of(folder, name):
    [workload] = [one for one in workloads(built(folder)) if one["metadata"]["name"] == name]
    [container] = pod_of(workload)["containers"]
    return container


def plain_variables(container):
    return {one["name"]: one.get("value", "") for one in container["env"] if "valueFrom" not in one}
