"""Samples that were fetched for an assumed time zone may be another job's."""

from dataclasses import replace

from rankscope_diagnose.rule import Suspect, Weight
from rankscope_schemas.moments import ASSUMED_HOURS_FOLDER
from rankscope_schemas.report import Confidence

_DOUBT = ", though the logs name no time zone, and these samples may be of other hours than the job's"


def doubted(suspect: Suspect) -> Suspect:
    """A fault at the minute of the failure, on the very GPU whose rank failed, confirms the hours by itself."""
    if suspect.weight is Weight.FAULT or not any(
        at.file.startswith(f"{ASSUMED_HOURS_FOLDER}/") for at in suspect.evidence[:1]
    ):
        return suspect
    weight = max(suspect.weight, Weight.HINT)
    return replace(suspect, summary=suspect.summary + _DOUBT, weight=weight, confidence=Confidence.LOW)
