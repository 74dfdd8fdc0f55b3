"""Samples that were fetched for an assumed time zone may be another job's."""

from collections.abc import Callable
from dataclasses import replace

from rankscope_diagnose.rule import Suspect, Weight
from rankscope_schemas.facts import Observations
from rankscope_schemas.moments import ASSUMED_HOURS_FOLDER
from rankscope_schemas.report import Confidence, Verdict

_DOUBT = "the logs name no time zone, and these samples may be of other hours than the job's"


def doubted(suspect: Suspect) -> Suspect:
    """A fault at the minute of the failure, on the very GPU whose rank failed, keeps its weight: it dates itself."""
    if suspect.weight is Weight.FAULT or not any(_is_assumed(at.file) for at in suspect.evidence[:1]):
        return suspect
    weight = max(suspect.weight, Weight.HINT)
    return replace(suspect, summary=f"{suspect.summary}, though {_DOUBT}", weight=weight, confidence=Confidence.LOW)


def checked(verdict: Verdict, observations: Observations, verdict_on: Callable[[Observations], Verdict]) -> Verdict:
    """High confidence can take a node out of service, so the other evidence must earn it alone, for the same hosts."""
    inputs = [state for state in observations.inputs if not _is_assumed(state.file)]
    if verdict.confidence is not Confidence.HIGH or len(inputs) == len(observations.inputs):
        return verdict
    facts = [fact for fact in observations.facts if not _is_assumed(fact.at.file)]
    if _gist(verdict_on(Observations(facts, inputs))) == _gist(verdict):
        return verdict
    summary = f"{verdict.summary} That rests on Prometheus's series, but {_DOUBT}."
    return verdict.model_copy(update={"confidence": Confidence.MEDIUM, "summary": summary})


def _gist(verdict: Verdict) -> tuple[object, ...]:
    return verdict.cause, verdict.confidence, {culprit.host for culprit in verdict.culprits}


def _is_assumed(file: str) -> bool:
    return f"/{ASSUMED_HOURS_FOLDER}/" in f"/{file}"
