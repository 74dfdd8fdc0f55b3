"""Events, and the conditions of jobs and nodes, which say the same after the events have expired."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rankscope_ingest.line import Line
from rankscope_ingest.readers.kernel.xids import read_xid
from rankscope_ingest.readers.kubernetes.reasons import meaning
from rankscope_ingest.readers.kubernetes.tree import Node
from rankscope_schemas.facts.base import Origin, Stamp
from rankscope_schemas.facts.kubernetes import ClusterEvent
from rankscope_schemas.facts.node import Xid

# Successfully assigned ml/train-0 to node07
_ASSIGNED = re.compile(r"Successfully assigned (?:(?P<namespace>[^\s/]+)/)?(?P<pod>[^\s/]+) to (?P<host>\S+)")


def cluster_event(
    kind: str,
    name: str,
    reason: Node,
    message: Node,
    *,
    warning: bool,
    namespace: str = "",
    host: str = "",
    time: Stamp | None = None,
) -> ClusterEvent:
    kind = kind.lower().partition(".")[0]
    if assigned := _ASSIGNED.match(message.text):
        name, namespace, host = name or assigned["pod"], namespace or assigned["namespace"], assigned["host"]
    means = meaning(reason.text, message.text)
    return ClusterEvent(
        at=(message if message.text else reason).place(time, means.words),
        origin=Origin(pod=name or None if kind == "pod" else None, host=(name if kind == "node" else host) or None),
        namespace=namespace or None,
        object_kind=kind,
        object_name=name,
        reason=reason.text,
        message=message.text.strip(),
        warning=warning,
        sign=means.sign,
        gpu=means.gpu,
    )


def api_event(event: Node) -> ClusterEvent | None:
    """Reads core/v1 and events.k8s.io/v1. Real lists mix their ways of counting and of telling the time."""
    about, message = event["involvedObject"] or event["regarding"], event["message"] or event["note"]
    if not (event["reason"].text or message.text):
        return None
    source = event["source"] or event["deprecatedSource"]
    by_kubelet = (event["reportingComponent"] or event["reportingController"]).text == "kubelet"
    last_seen = (
        event["series"]["lastObservedTime"]
        or event["lastTimestamp"]
        or event["deprecatedLastTimestamp"]
        or event["eventTime"]
        or event["metadata"]["creationTimestamp"]
    )
    fact = cluster_event(
        about["kind"].text,
        about["name"].text,
        event["reason"],
        message,
        warning=event["type"].text == "Warning",
        namespace=about["namespace"].text,
        host=source["host"].text or (event["reportingInstance"].text if by_kubelet else ""),
        time=last_seen.time,
    )
    count = (event["series"]["count"] or event["count"] or event["deprecatedCount"]).number
    return replace(fact, count=max(count or 1, 1))


def condition_events(kind: str, resource: Node) -> Iterator[ClusterEvent]:
    """A job or a Kueue workload that has ended or was evicted, and a node that is not ready."""
    for condition in resource["status"]["conditions"]:
        name, holds, why = condition["type"].text, condition["status"].text, condition["reason"].text
        if kind == "Node" and name == "Ready" and holds in ("False", "Unknown"):
            reason, warning = replace(condition["type"], text="NodeNotReady"), True
        elif kind == "Node" or holds != "True":
            continue
        elif name in ("Complete", "Completed", "Succeeded") or (name, why) == ("Finished", "Succeeded"):
            # As the job controller's event has it.
            reason, warning = replace(condition["type"], text="Completed"), False
        elif name in ("Failed", "FailureTarget", "Evicted", "Finished"):
            reason, warning = condition["reason" if why else "type"], True
        else:
            continue
        yield cluster_event(
            kind,
            resource["metadata"]["name"].text,
            reason,
            condition["message"],
            warning=warning,
            namespace=resource["metadata"]["namespace"].text,
            time=condition["lastTransitionTime"].time,
        )


def condition_xids(node: Node) -> Iterator[Xid]:
    """Health monitors quote the driver's reports in a node's conditions, with a semicolon after each."""
    origin = Origin(host=node["metadata"]["name"].text or None)
    for condition in node["status"]["conditions"]:
        message = condition["message"]
        for report in message.text.split(";"):
            if "Xid (" in report and (xid := read_xid(Line("", 0, report))):
                yield replace(xid, at=message.place(condition["lastTransitionTime"].time, "Xid ("), origin=origin)
