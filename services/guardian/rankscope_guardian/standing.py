"""What a run now holds against hosts, by all that the log says of it."""

from collections.abc import Mapping

from rankscope_eventlog.log import EventLog
from rankscope_guardian.verdicts import blamed_hardware, may_blame_hardware, upheld
from rankscope_schemas.events import DiagnosisCompleted, RunDeleted, RunSubmitted, VerdictCorrected
from rankscope_schemas.nodes import Fault
from rankscope_schemas.report import Verdict


async def standing_of(log: EventLog, run_id: str) -> tuple[Mapping[str, Fault], str]:
    """What the run holds against each host, and why it holds nothing against the others."""
    if await log.last_of(RunDeleted, run_id):
        return {}, f"Run {run_id} was deleted."
    faults = await _blamed_by_verdict(log, run_id)
    if not (record := await log.last_of(VerdictCorrected, run_id)):
        return faults, f"Run {run_id} no longer blames the node."
    correction = (await log.unwrap(record.event, VerdictCorrected)).made_at(record.event.time)
    return upheld(faults, correction), f"The verdict of run {run_id} was corrected."


async def _blamed_by_verdict(log: EventLog, run_id: str) -> Mapping[str, Fault]:
    revisions = await log.all_of(DiagnosisCompleted, run_id)
    submitted = await log.last_of(RunSubmitted, run_id)
    if not revisions or (submitted and submitted.event.data.get("source") == "simulation"):
        return {}
    latest = max(revisions, key=lambda record: record.event.data.get("revision", 0)).event
    if not may_blame_hardware(Verdict.model_validate(latest.data.get("verdict"))):
        return {}  # without fetching the bulk of it
    return blamed_hardware(await log.unwrap(latest, DiagnosisCompleted), run_id, latest.news_time)
