"""Faults in the words of a hold, an Event and a Slurm reason."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from rankscope_guardian.case import Case, Reason
from rankscope_report.words import counted, duration, printable, sentence
from rankscope_schemas.nodes import Fault

_MOST_FAULTS = 3
_ENDS = {
    "reset": "It needs a reset: reboot the node, or return it to service yourself.",
    "repair": "It needs repair: return the node to service yourself once it is mended.",
}


def summary_of(faults: Sequence[Fault]) -> str:
    told = [_told(fault) for fault in faults[:_MOST_FAULTS]]
    if more := len(faults[_MOST_FAULTS:]):
        told.append(f"And {counted(more, 'other fault')}.")
    return printable(" ".join(told))


def with_evidence(faults: Sequence[Fault]) -> str:
    """The summary, what it takes to end the hold, and a line for each fault."""
    lines = [line for fault in faults[:_MOST_FAULTS] for line in fault.evidence[:1]]
    quoted = [f"{line.file}{f':{line.line}' if line.line else ''}: {line.text}" for line in lines]
    evidence = [f"Evidence: {'; '.join(quoted)}"] if quoted else []
    return printable(" ".join([summary_of(faults), *_remedy(faults), *evidence]))


def outlook(case: Case, reasons: Sequence[Reason], now: datetime, release_after_s: float) -> str:
    """What the release waits for."""
    if needed := _remedy([reason.fault for reason in reasons if case.is_latched(reason)]):
        return needed[0]
    if not all(case.is_known(reason, now) for reason in reasons):
        return "The hold lasts while no scrape shows how the node is."
    starts = [one.clear_since - timedelta(seconds=one.clear_before_s) for one in reasons if one.clear_since]
    if len(starts) < len(reasons):
        return f"The hold ends once that has been clear for {span(release_after_s)}."
    since = f"{max(starts).astimezone(UTC):%H:%M:%S} UTC"
    return f"That has been clear since {since}, and the hold ends {span(release_after_s)} after."


def _remedy(faults: Sequence[Fault]) -> list[str]:
    """What a person must do about the gravest, if anything."""
    needs = {fault.needs for fault in faults}
    return [_ENDS[need] for need in ("repair", "reset") if need in needs][:1]


def span(seconds: float) -> str:
    return duration(seconds) if seconds >= 1 else f"{seconds:g} s"


def _told(fault: Fault) -> str:
    marks = ["[simulated]"] * fault.simulated + [f"Run {fault.run_id}:"] * bool(fault.run_id)
    return " ".join([*marks, sentence(fault.summary)])
