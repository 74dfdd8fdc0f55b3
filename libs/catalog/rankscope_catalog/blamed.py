"""Whether the evidence is strong enough to keep work off a host. Advice, node history and the guardian go by this."""

from rankscope_catalog.names import culprit_hosts, host_names
from rankscope_catalog.xids import XidAction, describe_xid, gravest
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Assessment, Confidence, Culprit, Finding, Role, Verdict

HOST_FAULTS = frozenset(
    {
        Cause.GPU_LOST,
        Cause.GPU_MEMORY_ERROR,
        Cause.NVLINK_ERROR,
        Cause.FABRIC_MANAGER_ERROR,
        Cause.GPU_THROTTLED,
        Cause.PCIE_DEGRADED,
        Cause.HOST_HARDWARE_ERROR,
        Cause.LINK_FAILURE,
    }
)


def grounds(diagnosis: Assessment) -> list[Finding]:
    """The findings that bear the verdict out."""
    cause = diagnosis.verdict.cause
    return [found for found in diagnosis.findings if found.cause is cause and found.role is not Role.UNRELATED]


def gravest_xid(diagnosis: Assessment) -> int | None:
    return gravest(found.xid for found in grounds(diagnosis) if found.xid is not None)


def is_contained(diagnosis: Assessment) -> bool:
    """NVIDIA's catalog asks only that the application be restarted, as for Xid 94."""
    xid = gravest_xid(diagnosis)
    return xid is not None and describe_xid(xid).action in (XidAction.RESTART_APPLICATION, XidAction.IGNORE)


def by_probe(diagnosis: Assessment) -> bool:
    """The verdict rests on `rankscope probe`, which times TCP and knows nothing of GPUs or RDMA."""
    probes = {read.file for read in diagnosis.inputs if "rankscope-probe" in read.formats}
    return any(line.file in probes for line in diagnosis.verdict.evidence[:1])


def blames_most_hosts(diagnosis: Assessment) -> bool:
    """Hosts seldom break together: what most of them show lies in what they share. One host alone can be broken."""
    blamed = culprit_hosts(diagnosis)
    return len(blamed) > 1 and 2 * len(blamed) > len({*blamed, *host_names(diagnosis, diagnosis.job.hosts)})


def _lost_a_node(verdict: Verdict) -> bool:
    """A whole host is surely gone. The death of one process says nothing of its host."""
    whole_hosts = all(culprit == Culprit(host=culprit.host) for culprit in verdict.culprits)
    return verdict.cause is Cause.WORKER_FAILURE and verdict.confidence is Confidence.HIGH and whole_hosts


def bad_hosts(diagnosis: Assessment) -> list[str]:
    verdict = diagnosis.verdict
    is_at_fault = verdict.cause in HOST_FAULTS or _lost_a_node(verdict)
    if not is_at_fault or verdict.confidence is Confidence.LOW or by_probe(diagnosis):
        return []
    return [] if is_contained(diagnosis) or blames_most_hosts(diagnosis) else culprit_hosts(diagnosis)
