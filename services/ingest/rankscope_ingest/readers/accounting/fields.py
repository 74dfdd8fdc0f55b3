"""The values that sacct and scontrol spell alike."""

import re
from collections.abc import Mapping
from dataclasses import replace

from rankscope_bundle.hostlists import expand_hosts
from rankscope_ingest.stamps import epoch_stamp, find_stamp
from rankscope_schemas.facts.base import Place, Stamp
from rankscope_schemas.facts.slurm import SlurmRecord

_UNDER_WAY = ("PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING", "RESIZING", "REQUEUE_HOLD", "STOPPED")
_ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE", "PREEMPTED", "REQUEUED"),
    *("NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "REVOKED", "SPECIAL_EXIT"),
)
# 812      812.batch      812_3.0      812_[4-9%2]      812+1.0
_JOB_ID = re.compile(r"(\d{1,10}(?:_\d{1,10}|_\[[\d,%:-]+[\]+]?|\+\d{1,4})?)(?:\.([\w+]+))?")


def job_state(text: str) -> str | None:
    """From `CANCELLED by 1000`, and from `OUT_OF_ME+`, which a narrow column has cut."""
    word = text.split(" ", 1)[0]
    fits = [
        name for name in (*_UNDER_WAY, *_ENDED) if name == word or (word[-1:] == "+" and name.startswith(word[:-1]))
    ]
    return fits[0] if len(fits) == 1 else None


def _stamp(text: str) -> Stamp | None:
    """SLURM_TIME_FORMAT=%s gives seconds since 1970."""
    return epoch_stamp(int(text)) if re.fullmatch(r"1\d{9}", text) else find_stamp(text)


def slurm_record(fields: Mapping[str, str], at: Place) -> SlurmRecord | None:
    """`fields` has sacct's names for its columns, in lower case."""
    job_id = _JOB_ID.fullmatch(fields.get("jobid") or fields.get("jobidraw", ""))
    raw_id = _JOB_ID.fullmatch(fields.get("jobidraw", ""))
    state = job_state(fields.get("state", ""))
    if not job_id or not state:
        return None
    reason = fields.get("reason")
    failed_hosts = expand_hosts(fields.get("failednode", ""))
    return SlurmRecord(
        # Until they have happened, the start and the end are forecasts.
        at=replace(at, time=_stamp(fields.get("end", "")) if state in _ENDED else None),
        started=None if state == "PENDING" else _stamp(fields.get("start", "")),
        job_id=job_id[1],
        raw_id=raw_id[1] if raw_id else None,
        step=job_id[2],
        state=state,
        clean_exit=not re.search("[1-9]", fields.get("exitcode", "") + fields.get("derivedexitcode", "")),
        reason=reason[:200] if reason and reason != "None" else None,
        hosts=expand_hosts(fields.get("nodelist", "")),
        failed_host=failed_hosts[0] if failed_hosts else None,
    )
