"""An alert for a run's cause: a match that its own logs would have set off, or else an expression."""

import re
import shlex

from rankscope_advisor.council.case import Case, Said
from rankscope_report.outline import location
from rankscope_schemas.causes import Cause

# NVRM: Xid (PCI:0000:c3:00): 79, pid=4411, GPU has fallen off the bus.
_XID = re.compile(r"NVRM: Xid \([^)]*\): (\d+),")
# [rank4]: FileNotFoundError: [Errno 2] No such file or directory
_EXCEPTION = re.compile(r"\b[A-Z]\w{0,60}(?:Error|Exception):")
# Xid 45 follows from another, or from a kill, and so would wake people for nothing.
_CLEAN_UP_XID = "45"
_STALLED = "avg_over_time(DCGM_FI_DEV_GPU_UTIL[5m]) > 95 and avg_over_time(DCGM_FI_PROF_PIPE_TENSOR_ACTIVE[5m]) < 0.01"
_STARVED = "avg_over_time(DCGM_FI_DEV_GPU_UTIL[15m]) < 70 and DCGM_FI_DEV_FB_USED > 1024"


def alert(case: Case) -> Said:
    return _log_match(case) or _expression(case) or _on_the_verdict(case)


def _log_match(case: Case) -> Said | None:
    lines = [line for line in case.run.verdict.evidence if line.line is not None]
    for line in lines:
        if (xid := _XID.search(line.text)) and xid[1] != _CLEAN_UP_XID:
            pattern = shlex.quote(f"NVRM: Xid .+: {xid[1]},")
            return Said(f"Alert on kernel logs: grep -E {pattern}", f"That matches {location(line)}.")
    phrases = list(case.notes.phrases)
    if case.cause is Cause.APPLICATION_ERROR and lines:
        phrases += _EXCEPTION.findall(lines[0].text)
    for line in lines:
        if phrase := next((phrase for phrase in phrases if phrase in line.text), None):
            return Said(f"Alert on logs: grep -F {shlex.quote(phrase)}", f"That matches {location(line)}.")
    return None


def _expression(case: Case) -> Said | None:
    run, metric = case.run, case.notes.metric
    may_hang = case.cause is Cause.INCONCLUSIVE and not (run.job.failed or run.job.slow)
    if not metric and (run.job.times.hung_s or may_hang or case.cause is Cause.RANK_STALLED):
        metric = _STALLED
    elif case.cause is Cause.DATALOADER_BOTTLENECK and (run.metrics.gpu_utilisation or 1) < 0.7:
        metric = _STARVED
    is_dcgm = "DCGM_" in metric
    if not metric or (is_dcgm and case.is_amd):
        return None
    exporter = "dcgm-exporter" if is_dcgm else "node_exporter"
    return Said(
        f"Alert in Prometheus, from {exporter}: {metric}", f"No log line would set off an alert ({case.source})."
    )


def _on_the_verdict(case: Case) -> Said:
    test = shlex.quote(f'.verdict.cause == "{case.cause}"')
    return Said(
        f"Alert from the job's epilogue, in its log folder: rankscope diagnose . --format json | jq -e {test}",
        f"No log line or common gauge would set off an alert ({case.source}).",
    )
