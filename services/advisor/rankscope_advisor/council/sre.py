"""The SRE: the alert, the drain and the recovery. The last two follow the playbook and the retry advice."""

import re

from rankscope_advisor.council.alerts import alert
from rankscope_advisor.council.case import Case, Said, joined, nothing
from rankscope_report.outline import is_drill
from rankscope_report.words import listing
from rankscope_schemas.causes import Cause

# scontrol update NodeName=gpu5 State=DRAIN      kubectl cordon gpu5
_DRAINS = re.compile(r"(?i:State=DRAIN)|\bkubectl (?:\S+ )*?(?:cordon|drain) ")


def opinion(case: Case) -> Said:
    if is_drill(case.run):
        return nothing("a drill calls for no alert and no drain", f"The fault at {case.source} was simulated.")
    if case.cause is Cause.HEALTHY:
        return nothing("there is nothing to alert on, drain or recover", f"The job worked ({case.source}).")
    if not case.run.verdict.evidence and case.cause is Cause.INCONCLUSIVE:
        return nothing("no fault shows, so there is nothing to alert on or drain", f"None is in {case.source}.")
    warning = alert(case)
    return Said(joined(_drain(case), _recovery(case), warning.advice), joined(_why(case), warning.because))


def _drain(case: Case) -> str:
    excluded = case.retry.exclude_hosts
    if step := next((step for step in case.steps if _DRAINS.search(step.command)), None):
        return f"Drain {listing(excluded or case.hosts) or 'the host, once it is found'} (step {step.priority})."
    if excluded:
        return f"Keep jobs off {listing(excluded)}."
    return "Drain nothing on this evidence."


def _why(case: Case) -> str:
    confidence = case.run.verdict.confidence
    if case.retry.exclude_hosts:
        return f"The fault stays with {listing(case.retry.exclude_hosts)}, with {confidence} confidence."
    if any(_DRAINS.search(step.command) for step in case.steps):
        return f"The verdict blames a host, with {confidence} confidence."
    if case.hosts:
        return f"It showed on {listing(case.hosts)}, which is not enough to take a host out."
    return "The verdict names no host."


def _recovery(case: Case) -> str | None:
    job, action = case.run.job, case.retry.action
    if action == "none":
        return None
    saved = f" from the last checkpoint ({job.last_checkpoint})" if job.last_checkpoint else ""
    if case.cause is Cause.NUMERICAL_DIVERGENCE:
        saved = " from a checkpoint whose loss was still sound"
    when = {"retry": "as it is", "exclude_and_retry": "on other hosts", "fix_first": "only after the fix"}[action]
    return f"Start the job again {when}{saved and ',' + saved}."
