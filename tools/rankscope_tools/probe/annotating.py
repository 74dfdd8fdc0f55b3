"""Writes a probe's findings on Kubernetes Nodes. It needs `get` and `patch` on nodes."""

from collections.abc import Iterator
from datetime import datetime
from http import HTTPStatus
from typing import NamedTuple

from lightkube import ApiError, Client
from lightkube.resources.core_v1 import Node
from lightkube.types import PatchType

from rankscope_cluster.kubeconfig import kube_config
from rankscope_report.words import counted, listing
from rankscope_schemas.probe import STRAGGLER_ANNOTATION, ProbedNode, ProbeResult, StragglerAnnotation

_ATTEMPTS = 5  # a kubelet changes its Node every few minutes, so a second conflict is already rare


class Remark(NamedTuple):
    text: str
    failed: bool = False


def annotate(result: ProbeResult) -> Iterator[Remark]:
    """Says what it changed and what it could not do. An unreachable node is unknown, so it is left as it is."""
    nodes = sorted(
        (node for node in result.nodes if node.status != "unreachable"), key=lambda node: node.status == "ok"
    )
    missing, done = [], 0
    try:
        with Client(kube_config(), field_manager="rankscope-probe") as client:
            for node in nodes:
                try:
                    if change := _update(client, node, result.measured_at):
                        yield Remark(change)
                except ApiError as error:
                    if error.status.code != HTTPStatus.NOT_FOUND:
                        raise
                    missing.append(node.name)
                done += 1
    # lightkube passes on whatever YAML, TLS, HTTP and a credential plugin raise.
    except Exception as error:
        yield Remark(f"the annotations of {counted(len(nodes) - done, 'node')} were not updated: {_why(error)}", True)
    if missing:
        yield Remark(f"Kubernetes has no Node named {listing(missing)}; the node file must use the Nodes' names", True)


def _update(client: Client, node: ProbedNode, measured_at: datetime, attempts: int = _ATTEMPTS) -> str | None:
    metadata = client.get(Node, node.name).metadata
    assert metadata
    present = (metadata.annotations or {}).get(STRAGGLER_ANNOTATION)
    is_real = present is not None and not _is_simulated(present)
    if node.status == "straggler":
        if node.simulated and is_real:
            return f"{node.name} keeps its real annotation, which a drill does not replace"
        finding = node.model_dump(include={"simulated", "summary", "time_s", "reference_s"})
        value = StragglerAnnotation(measured_at=measured_at, **finding).model_dump_json()
    elif present is None:
        return None
    elif is_real and not node.compared:
        return f"{node.name} keeps its annotation, since its speed was not judged"
    else:
        value = None
    # With the version, the patch fails if another probe wrote in between.
    patch = {"metadata": {"resourceVersion": metadata.resourceVersion, "annotations": {STRAGGLER_ANNOTATION: value}}}
    try:
        client.patch(Node, node.name, patch, patch_type=PatchType.MERGE)
    except ApiError as error:
        if error.status.code != HTTPStatus.CONFLICT or attempts == 1:
            raise
        return _update(client, node, measured_at, attempts - 1)
    return f"{'set' if value else 'cleared'} {STRAGGLER_ANNOTATION} on {node.name}"


def _is_simulated(value: str) -> bool:
    """One that cannot be read, as from a later version, counts as real."""
    try:
        return StragglerAnnotation.model_validate_json(value).simulated
    except ValueError:
        return False


def _why(error: Exception) -> str:
    if not isinstance(error, ApiError):
        return f"cannot use the Kubernetes API ({type(error).__name__}: {str(error).partition(chr(10))[0]:.200})"
    needs = ". The probe needs get and patch on nodes" * (error.status.code == HTTPStatus.FORBIDDEN)
    return f"the Kubernetes API answered {error.status.code}: {error.status.message!s:.300}{needs}"
