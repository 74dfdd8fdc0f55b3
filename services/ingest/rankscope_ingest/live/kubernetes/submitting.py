"""Publishes a job's run once, however often its failure is seen and by however many collectors."""

import uuid
from typing import IO

from rankscope_eventlog.log import EventLog
from rankscope_ingest.live.kubernetes.evidence import Evidence
from rankscope_schemas.events import RunDeleted, RunSubmitted, derived_id


def run_id_of(job_uid: str) -> str:
    return uuid.UUID(_event_id(job_uid)).hex[-16:]


async def has_run(log: EventLog, job_uid: str) -> bool:
    """Or had one. In this order, since a deletion writes its tombstone before it erases the rest."""
    run_id = run_id_of(job_uid)
    return bool(await log.last_of(RunSubmitted, run_id) or await log.last_of(RunDeleted, run_id))


async def submit(log: EventLog, evidence: Evidence, pack: IO[bytes]) -> bool:
    """False if another collector was first. The log itself drops the second of two that publish at once."""
    job = evidence.job
    if await has_run(log, job.uid):
        return False
    run_id = run_id_of(job.uid)
    blob = await log.put_blob(run_id, pack)
    submitted = RunSubmitted(
        run_id=run_id, name=job.name, workload=job.workload, labels=evidence.labels(), source="live", pack=blob
    )
    record = await log.emit("ingest", _event_id(job.uid), submitted)
    if blob not in record.event.blobs():
        await log.backend.erase_blob(blob.key)  # no event leads to it, so no deletion would find it
        return False
    return True


def _event_id(job_uid: str) -> str:
    return derived_id(RunSubmitted.TYPE, "kubernetes", job_uid)
