"""Cordons Nodes. It needs get, list, watch and patch on nodes, and create on events in the namespace `default`."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from http import HTTPStatus
from typing import Any, Literal

from lightkube import ApiError
from lightkube.models.authorization_v1 import ResourceAttributes, SelfSubjectAccessReviewSpec
from lightkube.models.core_v1 import EventSource, ObjectReference
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.authorization_v1 import SelfSubjectAccessReview
from lightkube.resources.core_v1 import Event, Node
from lightkube.types import PatchType

from rankscope_catalog.kubernetes import GPU_RESOURCES
from rankscope_cluster.client import async_client, why_failed
from rankscope_cluster.errors import ClusterUnusable
from rankscope_cluster.watching import Changed, Listed, watch
from rankscope_guardian.fleet import Changes, Machine, Notice, Order, Refused, SchedulerUnavailable
from rankscope_report.words import listing
from rankscope_schemas.probe import STRAGGLER_ANNOTATION, StragglerAnnotation

HOLD_ANNOTATION = "rankscope.io/hold"  # the hold's id, a colon and its summary
OPT_OUT_LABEL = "rankscope.io/guardian"  # with the value "ignore"

_MANAGER = "rankscope-guardian"
_EVENTS_NAMESPACE = "default"  # the only one that takes Events about what has no namespace
_LONGEST_MESSAGE = 1024  # the limit of events.k8s.io, through which the same Event is read


class KubernetesAdapter:
    def __init__(self) -> None:
        self._client = async_client()

    async def close(self) -> None:
        await self._client.close()

    async def check_rights(self, enforce: bool) -> None:
        needs = [ResourceAttributes(verb=verb, resource="nodes") for verb in ("get", "list", "watch")]
        needs += [ResourceAttributes(verb="patch", resource="nodes")] * enforce
        needs += [ResourceAttributes(verb="create", resource="events", namespace=_EVENTS_NAMESPACE)]
        try:
            lacking = [f"{need.verb} {need.resource}" for need in needs if not await self._may(need)]
        except Refused as error:
            raise ClusterUnusable(f"the guardian cannot use Kubernetes: {error}") from error
        if lacking:
            raise ClusterUnusable(
                f"the guardian's Kubernetes account may not {listing(lacking, most=5)}; "
                "deploy/kubernetes/rbac/guardian.yaml grants what it needs"
            )

    async def _may(self, need: ResourceAttributes) -> bool:
        review = SelfSubjectAccessReview(spec=SelfSubjectAccessReviewSpec(resourceAttributes=need))
        with _asking():
            status = (await self._client.create(review)).status
        return bool(status and status.allowed)

    async def follow(self) -> AsyncGenerator[tuple[Changes, bool]]:
        async with aclosing(watch(self._client, Node)) as news:
            async for one in news:
                if isinstance(one, Listed):
                    yield {machine.name: machine for machine in map(machine_of, one.objects)}, True
                elif isinstance(one, Changed):
                    machine = machine_of(one.object)
                    yield {machine.name: None if one.deleted else machine}, False

    async def read(self, name: str) -> Machine | None:
        with _asking(harmless=HTTPStatus.NOT_FOUND):
            return machine_of(await self._client.get(Node, name))
        return None

    async def carry_out(self, order: Order, machine: Machine) -> None:
        """One patch, which fails if the Node has changed: the cordon and its mark come and go together."""
        is_cordon = order.action == "cordon"
        mark = f"{order.hold_id}: {order.summary}"[:_LONGEST_MESSAGE] if is_cordon else None
        metadata = {"name": machine.name, **machine.preconditions, "annotations": {HOLD_ANNOTATION: mark}}
        patch: dict[str, Any] = {"apiVersion": "v1", "kind": "Node", "metadata": metadata}
        if order.action != "unmark":
            patch["spec"] = {"unschedulable": is_cordon or None}
        # Only an apply makes the server note who sets each field, on a Node where it has not done so yet.
        kind = PatchType.APPLY if is_cordon else PatchType.MERGE
        with _asking(harmless=HTTPStatus.CONFLICT):
            await self._client.patch(
                Node, machine.name, patch, patch_type=kind, field_manager=_MANAGER, force=is_cordon
            )

    async def announce(self, notice: Notice) -> None:
        event = Event(
            metadata=ObjectMeta(name=f"{_MANAGER}.{notice.id}", namespace=_EVENTS_NAMESPACE),
            # The name for a UID, as the kubelet has it: that is what `kubectl describe node` searches for.
            involvedObject=ObjectReference(apiVersion="v1", kind="Node", name=notice.node, uid=notice.node),
            type="Warning" if notice.is_warning else "Normal",
            reason=notice.title,
            message=notice.message[:_LONGEST_MESSAGE],
            source=EventSource(component=_MANAGER),
            firstTimestamp=notice.at,
            lastTimestamp=notice.at,
            count=1,
        )
        with _asking(harmless=HTTPStatus.CONFLICT):
            await self._client.create(event)


@contextmanager
def _asking(harmless: HTTPStatus | None = None) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        code = error.status.code or HTTPStatus.INTERNAL_SERVER_ERROR
        if code > HTTPStatus.INTERNAL_SERVER_ERROR or code == HTTPStatus.TOO_MANY_REQUESTS:
            raise SchedulerUnavailable(why_failed(error)) from error
        if code != harmless:
            raise Refused(why_failed(error)) from error
    except Exception as error:  # lightkube passes on whatever TLS, HTTP and a credential plugin raise
        raise SchedulerUnavailable(f"Kubernetes cannot be reached: {why_failed(error)}") from error


def machine_of(node: Node) -> Machine:
    metadata, status = node.metadata or ObjectMeta(), node.status
    annotations, labels = metadata.annotations or {}, metadata.labels or {}
    # `kubectl uncordon` leaves our mark, so a later cordon bears it too. The server knows who set the field.
    setters = {
        entry.manager
        for entry in metadata.managedFields or ()
        if "f:unschedulable" in (entry.fieldsV1 or {}).get("f:spec", {})
    }
    ready = [one for one in (status and status.conditions) or () if (one.type, one.status) == ("Ready", "True")]
    return Machine(
        name=metadata.name or "",
        cordoned=bool(node.spec and node.spec.unschedulable),
        mark=annotations.get(HOLD_ANNOTATION, "").partition(":")[0] or None,
        taken_over=bool(setters - {_MANAGER}),
        opted_out=labels.get(OPT_OUT_LABEL) == "ignore",
        has_gpus=any(name.startswith(GPU_RESOURCES) for name in [*((status and status.capacity) or ()), *labels]),
        boot_id=(status and status.nodeInfo and status.nodeInfo.bootID) or None,
        up_since=ready[0].lastTransitionTime if ready else None,
        straggler=_straggler(annotations.get(STRAGGLER_ANNOTATION)),
        # Without the UID, an apply would create a Node that has just been deleted.
        preconditions={"resourceVersion": metadata.resourceVersion, "uid": metadata.uid},
    )


def _straggler(annotation: str | None) -> StragglerAnnotation | Literal["unreadable"] | None:
    try:
        return None if annotation is None else StragglerAnnotation.model_validate_json(annotation)
    except ValueError:
        return "unreadable"
