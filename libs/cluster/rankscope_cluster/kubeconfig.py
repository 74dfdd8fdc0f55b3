"""Finds the Kubernetes cluster to talk to."""

import os
from pathlib import Path

from lightkube import KubeConfig


def kube_config() -> KubeConfig:
    """As with kubectl, KUBECONFIG goes before a pod's service account."""
    if paths := [path for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]:
        return KubeConfig.from_file(next((path for path in paths if Path(path).is_file()), paths[0]))
    return KubeConfig.from_env()
