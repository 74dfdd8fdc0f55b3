"""Finds each node's DCGM exporter.

A pod's author chooses its labels, its node and even its owner. Only its namespace says who may have made it.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass

from lightkube import AsyncClient

from rankscope_cluster.watching import Changed, Listed, watch
from rankscope_ingest.live.kubernetes.objects import PODS, Object, owner_of, uid_of

# The GPU operator sets `app: nvidia-dcgm-exporter`, and the Helm chart `app.kubernetes.io/name: dcgm-exporter`.
_LABELS = ("app", "app.kubernetes.io/name")
_NAMES = ("nvidia-dcgm-exporter", "dcgm-exporter")
_PORT_NAME, _USUAL_PORT = "metrics", 9400

logger = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class Exporter:
    """Of several on one node, the least is scraped: so a newcomer with the label does not displace the real one."""

    is_stray: bool  # no DaemonSet owns it
    is_leaving: bool
    created: str
    node: str
    url: str
    namespace: str


def exporter_in(pod: Object) -> Exporter | None:
    """It need not be ready: one that does not answer makes its node unknown, which is worth knowing."""
    metadata, status, node = pod["metadata"], pod.get("status", {}), pod["spec"].get("nodeName")
    if not node or not (address := status.get("podIP")) or status.get("phase") in ("Succeeded", "Failed"):
        return None
    host = f"[{address}]" if ":" in address else address
    url = f"http://{host}:{_port(pod)}/metrics"
    is_stray, is_leaving = not owner_of(pod, "DaemonSet"), "deletionTimestamp" in metadata
    return Exporter(is_stray, is_leaving, metadata["creationTimestamp"], node, url, metadata["namespace"])


def urls_by_node(exporters: Iterable[Exporter], trusted: Collection[str]) -> dict[str, str]:
    """Where no namespace is named as trusted, all are."""
    chosen = (exporter for exporter in exporters if not trusted or exporter.namespace in trusted)
    return {exporter.node: exporter.url for exporter in sorted(chosen, reverse=True)}


async def discover(
    client: AsyncClient, trusted: Collection[str], set_discovered: Callable[[Mapping[str, str]], None]
) -> None:
    """Never ends. While the API server is away, the exporters last seen stay."""
    found: dict[str, dict[str, Exporter | None]] = {label: {} for label in _LABELS}
    told: dict[str, str] = {}
    announced: set[str] = set()

    async def follow(label: str) -> None:
        nonlocal told
        async with aclosing(watch(client, PODS, labels={label: _NAMES})) as items:
            async for item in items:
                match item:
                    case Listed(pods):
                        found[label] = {uid_of(pod): exporter_in(pod) for pod in pods}
                    case Changed(pod, deleted=True):
                        found[label].pop(uid_of(pod), None)
                    case Changed(pod):
                        found[label][uid_of(pod)] = exporter_in(pod)
                exporters = [one for its in found.values() for one in its.values() if one]
                for namespace in sorted({one.namespace for one in exporters} - announced):
                    announced.add(namespace)
                    _announce(namespace, trusted)
                if (urls := urls_by_node(exporters, trusted)) != told:
                    set_discovered(told := urls)

    async with asyncio.TaskGroup() as tasks:
        for label in _LABELS:  # a selector cannot say "or"
            tasks.create_task(follow(label))


def _announce(namespace: str, trusted: Collection[str]) -> None:
    found = f"found DCGM exporters in the namespace {namespace}"
    if not trusted:
        logger.warning("%s. Without --exporter-namespace, whoever can make a pod can report a node's faults", found)
    elif namespace not in trusted:
        logger.warning("%s, and passed them over: no --exporter-namespace names it", found)
    else:
        logger.info("%s", found)


def _port(pod: Object) -> int:
    ports = [port for container in pod["spec"]["containers"] for port in container.get("ports", ())]
    usual = (port for port in ports if port["containerPort"] == _USUAL_PORT)
    named = (port for port in ports if _PORT_NAME in port.get("name", ""))
    return next((int(port["containerPort"]) for port in (*usual, *named, *ports)), _USUAL_PORT)
