"""The Developer: the code or the setting to change."""

import re

from rankscope_advisor.council.case import Case, Said, joined, nothing, quoted
from rankscope_report.outline import is_drill, location
from rankscope_report.words import describe_culprits, listing
from rankscope_schemas.causes import Cause

# Rank 2 never entered ALLREDUCE 51 (train.py:88 in step): it is in load (data.py:12).
_FRAME = re.compile(r"[^\s(]{1,300}\.py:\d+(?: in [\w<>]+)?")
# The variables that bear on a cause, by the start of their names.
_VARIABLES = {
    Cause.NETWORK_UNREACHABLE: ("NCCL_SOCKET", "GLOO_SOCKET", "MASTER_ADDR"),
    Cause.RENDEZVOUS_FAILURE: ("MASTER_",),
    Cause.RDMA_MISCONFIGURED: ("NCCL_IB_HCA", "NCCL_IB_GID", "NCCL_IB_ROCE", "NCCL_IB_ADDR"),
    Cause.RDMA_NOT_USED: ("NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_NET"),
    Cause.P2P_BLOCKED: ("NCCL_P2P",),
    Cause.TOPOLOGY_MISMATCH: ("NCCL_IB_HCA", "NCCL_P2P", "NCCL_TOPO", "CUDA_VISIBLE"),
    Cause.COLLECTIVE_INEFFICIENCY: ("NCCL_ALGO", "NCCL_PROTO", "NCCL_MAX_NCHANNELS"),
    Cause.DEVICE_ASSIGNMENT: ("CUDA_VISIBLE",),
}
# The line that raised is only the one that happened to meet these, or (for a kernel) a later call.
_FRAME_IS_INCIDENTAL = (Cause.KERNEL_FAULT, Cause.WORKER_FAILURE, Cause.PREEMPTED, Cause.TIME_LIMIT)


def opinion(case: Case) -> Said:
    verdict, notes = case.run.verdict, case.notes
    first = _first_line(case)
    if is_drill(case.run):
        return nothing("no job's code took part in the drill", first)
    if case.cause is Cause.HEALTHY:
        return nothing("no fault in the code or its settings shows", first)
    if case.cause is Cause.INCONCLUSIVE:
        return nothing("with no cause named, a change to the code would be a guess", first)
    if notes.not_code:
        where = describe_culprits([culprit.model_copy(update={"rank": None}) for culprit in verdict.culprits])
        return nothing(notes.not_code, f"The fault is at {where} ({case.source})." if where else first)

    advice = (case.is_amd and notes.developer_amd) or notes.developer
    for pattern, sharper in notes.developer_if:
        lines = [quoted(line, at.start()) for line in verdict.evidence if (at := re.search(pattern, line.text))]
        if lines or re.search(pattern, verdict.summary):
            advice, first = sharper, next(iter(lines), first)
            break
    frames = _frames(case)
    start = f"Start at {listing(frames, most=3)}." if frames else None
    return Said(case.hedged(joined(start, case.filled(advice))), joined(_settings(case), first))


def _first_line(case: Case) -> str:
    if not (evidence := case.run.verdict.evidence):
        return f"No line in {case.source} shows a fault."
    text = evidence[0].text
    return quoted(evidence[0], next((text.find(phrase) for phrase in case.notes.phrases if phrase in text), 0))


def _frames(case: Case) -> list[str]:
    """Places in the job's own code: a library's are not the Developer's to change."""
    verdict = case.run.verdict
    raised = [case.run.job.frames.get(location(evidence), "") for evidence in verdict.evidence[:1]]
    frames = dict.fromkeys(
        [*raised, *_FRAME.findall(verdict.summary)] if case.cause not in _FRAME_IS_INCIDENTAL else []
    )
    return [frame for frame in frames if ".py:" in frame and "-packages/" not in frame and "/lib/python" not in frame]


def _settings(case: Case) -> str | None:
    job, wanted = case.run.job, _VARIABLES.get(case.cause, ())
    settings = [f"{name}={value}" for name, value in sorted(job.variables.items()) if name.startswith(wanted)]
    if case.cause is Cause.VERSION_MISMATCH:
        settings = [f"{name} {version}" for name, version in sorted(job.versions.items())]
    return f"It ran with {listing(settings, most=5)}." if settings else None
