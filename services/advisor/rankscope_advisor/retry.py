"""Should the job just be run again?"""

from rankscope_catalog import blamed
from rankscope_catalog.actions import NEXT_ACTIONS
from rankscope_catalog.names import culprit_hosts
from rankscope_report.words import listing
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Assessment, Confidence, Retry, Role

# These may well not happen twice. Every other cause but a host's fault comes back until someone changes something.
_PASSING = {
    Cause.WORKER_FAILURE: "A worker died, and nothing singles out a host or the program.",
    Cause.RDMA_TRANSPORT_ERROR: "Transfers failed with no link at fault, which may pass, and blames neither end.",
    Cause.RANK_STALLED: "A stall may not come back. If the same rank stalls at the same step, it is the program.",
    Cause.PREEMPTED: "The job was ended from outside, through no fault of its own.",
}


def retry(diagnosis: Assessment) -> Retry:
    cause, job = diagnosis.verdict.cause, diagnosis.job
    if cause is Cause.HEALTHY:
        return Retry(reason="The job worked.")
    if hosts := blamed.bad_hosts(diagnosis):
        reason = f"The fault lies with {listing(hosts)} ({cause}), so the job can run elsewhere."
        return Retry(action="exclude_and_retry", exclude_hosts=hosts, reason=reason)
    if blamed.by_probe(diagnosis):
        return Retry(reason="The verdict is the probe's, about the network and not about how a job ended.")
    if job.slow:
        return Retry(reason="The job is slow and did not fail. As it is, it would be as slow again.")
    if cause is Cause.INCONCLUSIVE:
        if any(finding.role is Role.SYMPTOM for finding in diagnosis.findings):
            return Retry(action="retry", reason="The job failed and nothing shows why: run it with more logging.")
        return Retry(reason="The evidence does not show how the job went.")
    if cause in blamed.HOST_FAULTS:
        return _with_no_host_to_exclude(diagnosis)
    if cause is Cause.PREEMPTED and diagnosis.verdict.confidence is not Confidence.HIGH:
        return Retry(reason="Someone may have meant to stop the job: ask before it runs again.")
    if cause in _PASSING:
        return Retry(action="retry", reason=_PASSING[cause])
    if cause is Cause.TIME_LIMIT:
        if job.last_checkpoint:
            return Retry(action="retry", reason="The job ran out of time, and has a checkpoint to resume from.")
        return Retry(action="fix_first", reason="The job ran out of time, and its log shows no checkpoint to resume.")
    return Retry(action="fix_first", reason=NEXT_ACTIONS[cause])


def _with_no_host_to_exclude(diagnosis: Assessment) -> Retry:
    if blamed.is_contained(diagnosis):
        reason = f"For Xid {blamed.gravest_xid(diagnosis)}, NVIDIA's catalog asks only for a restart of the job."
        return Retry(action="retry", reason=reason)
    if diagnosis.verdict.confidence is Confidence.LOW:
        return Retry(action="retry", reason="The evidence is too weak to exclude a host.")
    if blamed.blames_most_hosts(diagnosis):
        reason = f"Most of the job's hosts show it ({listing(culprit_hosts(diagnosis))}): look at what they share."
        return Retry(action="fix_first", reason=reason)
    return Retry(action="fix_first", reason="The evidence names no host to leave out, and a retry may land on it.")
