"""The kinds that are watched, as plain JSON, and what all their objects have in common."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from lightkube.generic_resource import GenericNamespacedResource, create_api_info

from rankscope_bundle.secrets import mask
from rankscope_catalog.kubernetes import GPU_RESOURCES

Object = dict[str, Any]

_LONGEST_MESSAGE = 2000


def _kind(group: str, version: str, kind: str) -> type[Any]:
    """Unlike lightkube's typed models, this cannot fail a whole list over one object that lacks a field."""
    info = create_api_info(group, version, kind, f"{kind.lower()}s")
    return type(kind, (GenericNamespacedResource,), {"_api_info": info})


PODS = _kind("", "v1", "Pod")
EVENTS = _kind("", "v1", "Event")
JOB_KINDS = {
    "Job": _kind("batch", "v1", "Job"),
    "JobSet": _kind("jobset.x-k8s.io", "v1alpha2", "JobSet"),
    "PyTorchJob": _kind("kubeflow.org", "v1", "PyTorchJob"),
}


def uid_of(found: Object) -> str:
    return str(found["metadata"]["uid"])


def labels_of(found: Object) -> dict[str, str]:
    return found["metadata"].get("labels") or {}


def owner_of(found: Object, *kinds: str) -> Object | None:
    return next((owner for owner in found["metadata"].get("ownerReferences", ()) if owner["kind"] in kinds), None)


def condition_of(status: Object, kind: str) -> Object | None:
    """If it holds."""
    holding = (its for its in status.get("conditions") or () if its.get("status") == "True")
    return next((its for its in holding if its.get("type") == kind), None)


def seconds_of(time: str | None) -> float | None:
    """Since 1970. A container that never ran "finished" then, which is no time."""
    try:
        seconds = datetime.fromisoformat(time or "").timestamp()
    except ValueError:
        return None
    return seconds if seconds > 0 else None


def only(found: Object, *keys: str) -> Object:
    return {key: found[key] for key in keys if found.get(key) is not None}


def identity(found: Object) -> Object:
    """Its `metadata` without the annotations, in which `kubectl apply` keeps a copy of every variable."""
    return only(found["metadata"], "name", "namespace", "uid", "creationTimestamp")


def with_masked_message(part: Object) -> Object:
    """A container's last message is often the end of its log."""
    return part | {"message": mask(part["message"])[:_LONGEST_MESSAGE]} if part.get("message") else part


def gpu_limits(container: Object) -> dict[str, str]:
    resources = container.get("resources") or {}
    amounts = (resources.get("requests") or {}) | (resources.get("limits") or {})
    return {name: str(count) for name, count in amounts.items() if name.startswith(GPU_RESOURCES) and str(count) != "0"}


def claims_gpus(pod_spec: Object) -> bool:
    """Through DRA. Only the claim itself names the device's class, and we may not read that: so its names decide."""
    names: Iterable[str] = (name for claim in pod_spec.get("resourceClaims") or () for name in claim.values())
    return any("gpu" in str(name) or "mig" in str(name).split("-") for name in names)


def asks_for_gpus(pod_spec: Object) -> bool:
    return any(map(gpu_limits, pod_spec.get("containers") or ())) or claims_gpus(pod_spec)
