"""From facts to a diagnosis: the whole of this service's judgement, with no clock, socket or database."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import TYPE_CHECKING

from rankscope_catalog.blamed import HOST_FAULTS
from rankscope_diagnose import blame, doubt, overview, slowdowns
from rankscope_diagnose.assumed_hours import checked, doubted
from rankscope_diagnose.half_read import doubted_if_unread
from rankscope_diagnose.health import assess_health, judge_targets
from rankscope_diagnose.metrics import measure
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.runs import of_earlier_runs
from rankscope_diagnose.ranking import find_cause, role_of
from rankscope_diagnose.rule import Charge, Suspect, Weight
from rankscope_diagnose.rules import RULES
from rankscope_diagnose.sources.node_logs import at_most_medium
from rankscope_diagnose.symptoms import Symptom, symptoms
from rankscope_report.words import listing, sentence
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts import Observations
from rankscope_schemas.facts.base import Place
from rankscope_schemas.report import (
    Assessment,
    Confidence,
    Evidence,
    Finding,
    Placement,
    Role,
    Severity,
    Verdict,
)

if TYPE_CHECKING:
    from rankscope_schemas.diagnosis import Diagnosis

# Raise this when a change to the model, the rules or the ranking can change a verdict.
RULES_VERSION = "5"

_MOST_EVIDENCE = 5
_MOST_FINDINGS = 25  # in each role: more than anyone reads, and an event stays small
_ROLE_ORDER = list(Role)


def diagnose(observations: Observations, targets: Mapping[str, float] | None = None) -> "Diagnosis":
    """The assessment, with the rank map and the picture that events carry. `assess` does not pay for their imports."""
    from rankscope_diagnose.picture import draw
    from rankscope_schemas.diagnosis import Diagnosis

    job = _job(observations)
    rank_map = [
        Placement(rank=rank, host=worker.host, gpu=worker.gpu, pci=worker.pci, pod=worker.pod)
        for rank, worker in sorted(job.roster.workers.items())
    ]
    assessment = _assess(job, observations, targets)
    return Diagnosis(**dict(assessment), rank_map=rank_map, picture=draw(job, assessment))


def assess(observations: Observations, targets: Mapping[str, float] | None = None) -> Assessment:
    return _assess(_job(observations), observations, targets)


def _job(observations: Observations) -> Job:
    return Job(observations.facts, [state.file for state in observations.inputs])


def _assess(job: Job, observations: Observations, targets: Mapping[str, float] | None) -> Assessment:
    inputs = sorted(observations.inputs, key=lambda state: state.file)
    failed_files = {state.file for state in inputs if state.state == "failed"}
    charges = slowdowns.with_costs(
        [Charge(rule, doubted_if_unread(doubted(its), failed_files)) for rule in RULES for its in rule.check(job)]
    )
    cause = find_cause(job, charges)
    followed = list(symptoms(job))

    findings = [_finding(job, charge, role_of(job, charge, cause)) for charge in charges]
    findings += (_symptom_finding(job, symptom) for symptom in followed)
    findings.sort(key=lambda finding: _ROLE_ORDER.index(finding.role))
    if cause:
        verdict = checked(_verdict(job, cause, charges, followed), observations, lambda firm: assess(firm).verdict)
    else:
        outcome = doubt.without_a_cause(job, inputs)
        summary, evidence = sentence(outcome.summary), _quote(job, outcome.evidence)
        verdict = Verdict(cause=outcome.cause, confidence=outcome.confidence, summary=summary, evidence=evidence)

    if not job.course.failed and (earlier := of_earlier_runs(job)):
        note = f"Only the latest run's traces were judged, and not {listing(sorted(earlier), most=2)}."
        verdict = verdict.model_copy(update={"summary": f"{verdict.summary} {note}"})

    metrics, is_slowdown = measure(job), cause is not None and cause.suspect.weight is Weight.SLOWDOWN
    is_settled = verdict.confidence is Confidence.HIGH or verdict.cause is Cause.HEALTHY
    to_collect = [] if is_settled else doubt.what_to_collect(job, inputs, verdict.cause)
    moments = [(symptom.at, sentence(symptom.summary)) for symptom in followed]
    if cause and cause.suspect.weight not in (Weight.WAIT, Weight.SLOWDOWN):
        moments.append((cause.suspect.evidence[0], sentence(cause.suspect.summary)))
    by_role = groupby(findings, key=lambda finding: finding.role)
    return Assessment(
        verdict=verdict,
        findings=[finding for _, alike in by_role for finding in islice(alike, _MOST_FINDINGS)],
        inputs=inputs,
        metrics=metrics,
        health=assess_health(job, verdict.cause, findings, judge_targets(metrics, targets or {}), to_collect),
        job=overview.summarise(job, moments, slow=is_slowdown or doubt.is_slow(job, verdict.cause)),
    )


def _verdict(job: Job, cause: Charge, charges: Sequence[Charge], followed: Sequence[Symptom]) -> Verdict:
    suspect = cause.suspect
    for other in charges:
        if other is not cause and other.rule.cause is cause.rule.cause and not other.suspect.dismissed:
            suspect = _corroborated(suspect, other.suspect)
    if cause.rule.cause in HOST_FAULTS:
        suspect = _held_against_pods(job, suspect)
    summary, evidence = _told(suspect, suspect.caveat), list(suspect.evidence)[: _MOST_EVIDENCE - 1]
    evidence += [effect.suspect.evidence[0] for effect in charges if slowdowns.explains(cause, effect)][:1]
    if followed and followed[0].name != "stopped_by_launcher" and suspect.weight is not Weight.SLOWDOWN:
        summary = f"{summary} {sentence(followed[0].summary)}"
        evidence.append(followed[0].at)
    return Verdict(
        cause=cause.rule.cause,
        confidence=suspect.confidence,
        summary=summary,
        culprits=blame.bounded(job, suspect.culprits),
        evidence=_quote(job, evidence),
    )


def _held_against_pods(job: Job, suspect: Suspect) -> Suspect:
    """A pod can call its host by any name, and a launcher's prints the lines of other hosts."""
    for culprit in suspect.culprits:
        node = culprit.pod and job.hosts.node_of_pod(culprit.pod)
        if node and culprit.host and node != culprit.host:
            return at_most_medium(replace(suspect, caveat=f"{suspect.caveat}, though its pod ran on {node}"))
    return suspect


def _told(suspect: Suspect, caveat: str) -> str:
    cost = f"That costs {suspect.step_share:.0%} of the step." if suspect.step_share else None
    return " ".join(filter(None, (sentence(suspect.summary + caveat), suspect.dismissed or cost)))


def _corroborated(suspect: Suspect, other: Suspect) -> Suspect:
    """A second source for one cause can fill in the culprit: the job's log gives the rank, and the kernel's the GPU."""
    if other.vague and suspect.vague and other.weight is suspect.weight:
        return suspect  # a second exception is another story
    if not suspect.culprits:
        return replace(suspect, culprits=other.culprits, evidence=[*suspect.evidence[:2], other.evidence[0]])
    if len(suspect.culprits) != 1 or len(other.culprits) != 1:
        return suspect
    mine, theirs = (one.culprits[0].model_dump(exclude_none=True) for one in (suspect, other))
    if any(mine[part] != theirs[part] for part in mine.keys() & theirs.keys()):
        return suspect
    culprit = suspect.culprits[0].model_copy(update=theirs)
    return replace(suspect, culprits=[culprit], evidence=[*suspect.evidence[:3], other.evidence[0]])


def _finding(job: Job, charge: Charge, role: Role) -> Finding:
    suspect = charge.suspect
    if role is Role.CAUSE and suspect.weight is not Weight.SLOWDOWN:
        severity = Severity.CRITICAL
    else:
        severity = Severity.INFO if role is Role.SYMPTOM or suspect.dismissed else Severity.WARNING
    return Finding(
        rule=charge.rule.name,
        cause=charge.rule.cause,
        severity=severity,
        role=role,
        confidence=suspect.confidence,
        summary=_told(suspect, suspect.caveat * (role is Role.CAUSE)),
        count=suspect.count,
        xid=suspect.xid,
        step_share=None if suspect.step_share is None else round(suspect.step_share, 3),
        culprits=blame.bounded(job, suspect.culprits),
        evidence=_quote(job, suspect.evidence),
    )


def _symptom_finding(job: Job, symptom: Symptom) -> Finding:
    return Finding(
        rule=symptom.name,
        cause=None,
        severity=Severity.INFO,
        role=Role.SYMPTOM,
        confidence=Confidence.HIGH,
        summary=sentence(symptom.summary),
        count=symptom.count,
        evidence=_quote(job, [symptom.at]),
    )


def _quote(job: Job, places: Iterable[Place]) -> list[Evidence]:
    lines = dict.fromkeys((place.file, place.line, place.text) for place in map(job.rotation.original, places))
    return [Evidence(file=file, line=line, text=text) for file, line, text in list(lines)[:_MOST_EVIDENCE]]
