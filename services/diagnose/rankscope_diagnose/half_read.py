"""A rank that seems silent may have spoken in the part of its file that damage or a limit kept from being read."""

from collections.abc import Collection
from dataclasses import replace

from rankscope_diagnose.rule import Suspect, Weight
from rankscope_schemas.report import Confidence


def doubted_if_unread(suspect: Suspect, failed_files: Collection[str]) -> Suspect:
    """A wait of high confidence rests on what was said, and one of medium confidence on what was not."""
    file = next((at.file for at in suspect.evidence if at.file in failed_files), None)
    if file is None or suspect.weight is not Weight.WAIT or suspect.confidence is not Confidence.MEDIUM:
        return suspect
    return replace(
        suspect, summary=f"{suspect.summary}, though {file} could not be read whole", confidence=Confidence.LOW
    )
