"""Which verdicts count against a host, and from when."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from rankscope_catalog.aliases import may_be_one_node
from rankscope_catalog.blamed import HOST_FAULTS, bad_hosts, gravest_xid
from rankscope_catalog.causes import CAUSES
from rankscope_catalog.involvement import blamed_by
from rankscope_catalog.names import machine_of
from rankscope_catalog.xids import XidAction, describe_xid
from rankscope_guardian.reasons import CLOCK_SKEW
from rankscope_schemas.causes import Cause
from rankscope_schemas.moments import instant
from rankscope_schemas.nodes import Fault
from rankscope_schemas.report import Assessment, Confidence, Correction, Role, Verdict

_MOST_LINES = 3
_NEED_HANDS = {Cause.PCIE_DEGRADED, Cause.LINK_FAILURE, Cause.HOST_HARDWARE_ERROR}
_XIDS_NEED_HANDS = {XidAction.CHECK_MECHANICALS, XidAction.CONTACT_SUPPORT}


def may_blame_hardware(verdict: Verdict) -> bool:
    return verdict.confidence is Confidence.HIGH and verdict.cause in HOST_FAULTS


def blamed_hardware(diagnosis: Assessment, run_id: str, diagnosed_at: datetime) -> dict[str, Fault]:
    """By the host's name in the logs. How old a fault may be is for the decision, which knows the time."""
    verdict = diagnosis.verdict
    if not may_blame_hardware(verdict) or diagnosis.job.simulated:
        return {}
    # Against the time of the diagnosis, or a replay would find that the future has become the recent past.
    if (since := _time_of_fault(diagnosis, diagnosed_at)) is None or since > diagnosed_at + CLOCK_SKEW:
        return {}
    xid = gravest_xid(diagnosis)
    needs_hands = verdict.cause in _NEED_HANDS or (xid is not None and describe_xid(xid).action in _XIDS_NEED_HANDS)
    faults = {}
    for host in bad_hosts(diagnosis):
        gpus = {culprit.gpu for culprit in verdict.culprits if machine_of(diagnosis, culprit) == host}
        gpu = gpus.pop() if len(gpus) == 1 else None
        faults[host] = Fault(
            kind="verdict",
            summary=_in_own_words(verdict.cause, gpu, xid),
            since=min(since, diagnosed_at),
            needs="time" if verdict.cause is Cause.GPU_THROTTLED else "repair" if needs_hands else "reset",
            cause=verdict.cause,
            gpu=gpu,
            xid=xid,
            run_id=run_id,
            evidence=verdict.evidence[:_MOST_LINES],
        )
    return faults


def _in_own_words(cause: Cause, gpu: int | None, xid: int | None) -> str:
    """Not the verdict's summary, which may quote the run's files: a hold outlasts their deletion."""
    details = ", ".join(f"{name} {number}" for name, number in (("GPU", gpu), ("Xid", xid)) if number is not None)
    return f"{CAUSES[cause].title} ({details})." if details else f"{CAUSES[cause].title}."


def upheld(faults: Mapping[str, Fault], correction: Correction) -> dict[str, Fault]:
    """Those whose host the operator blames too: to name another of its GPUs, or another cause, is not to clear it."""
    named = blamed_by(correction)
    return {host: fault for host, fault in faults.items() if any(may_be_one_node(host, name) for name in named)}


def _time_of_fault(diagnosis: Assessment, near: datetime) -> datetime | None:
    """That of the line which shows it. With no stamp there, the latest that it can have been."""
    if causes := _times_of(Role.CAUSE, diagnosis, near):
        return causes[0]
    job = diagnosis.job
    if not (ended := job.ended_at and instant(job.ended_at, job.utc_offset_s, near)):
        return None
    # A slowdown lasts. What broke did so before its first symptom, whatever was logged later.
    symptoms = [] if diagnosis.verdict.cause is Cause.GPU_THROTTLED else _times_of(Role.SYMPTOM, diagnosis, near)
    try:
        return min([ended - timedelta(seconds=job.times.hung_s or 0), *filter(None, symptoms)])
    except (OverflowError, ValueError):
        return None  # the wait is a number from a log


def _times_of(role: Role, diagnosis: Assessment, near: datetime) -> list[datetime | None]:
    job, told = diagnosis.job, {finding.summary for finding in diagnosis.findings if finding.role is role}
    return [instant(moment.time, job.utc_offset_s, near) for moment in job.timeline if moment.what in told]
