"""The accounts of deploy/kubernetes/rbac on a test's API server, so that a test has the rights that we ship and no more."""

import subprocess
from functools import cache
from pathlib import Path

import yaml

from tests.kubernetes import program
from tests.servers import PATIENCE_S, eventually

NAMESPACE = "rankscope"
_RBAC = Path(__file__).parents[1] / "deploy" / "kubernetes" / "rbac"


def shipped_kubeconfig(cluster, account) -> Path:
    """For rankscope-guardian, rankscope-collector or rankscope-probe."""
    apply_shipped_rbac(cluster)
    return cluster.kubeconfig(cluster.token_of(account, NAMESPACE))


@cache
def apply_shipped_rbac(cluster):
    """Returns once it is in effect."""
    kubectl(cluster, "apply", "--validate=false", "--kustomize", _RBAC)  # validation is slow, and has a test of its own
    for path in _RBAC.glob("*.yaml"):
        for role in yaml.safe_load_all(path.read_text()):
            if role["kind"] in ("Role", "ClusterRole"):
                eventually(lambda role=role: _is_in_effect(cluster, role), f"{path.name} to take effect")


def kubectl(cluster, *arguments, stdin=""):
    """As the administrator."""
    command = [program("kubectl"), "--kubeconfig", cluster.kubeconfig(), "--cache-dir", cluster.folder / "kubectl"]
    done = subprocess.run([*command, *arguments], input=stdin, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return done


def _is_in_effect(cluster, role):
    """A role has its account's name."""
    rule, metadata = role["rules"][0], role["metadata"]
    wish = {"group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0]}
    review = {
        "user": f"system:serviceaccount:{NAMESPACE}:{metadata['name']}",
        "resourceAttributes": wish | {"namespace": metadata.get("namespace", "")},
    }
    return cluster.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": review})["status"]["allowed"]
