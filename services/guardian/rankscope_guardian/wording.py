"""Faults in the words of a hold, an Event and a Slurm reason."""

from collections.abc import Sequence

from rankscope_report.words import counted, printable, sentence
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
    needs = {fault.needs for fault in faults}
    ending = [_ENDS[need] for need in ("repair", "reset") if need in needs][:1]
    lines = [line for fault in faults[:_MOST_FAULTS] for line in fault.evidence[:1]]
    quoted = [f"{line.file}{f':{line.line}' if line.line else ''}: {line.text}" for line in lines]
    evidence = [f"Evidence: {'; '.join(quoted)}"] if quoted else []
    return printable(" ".join([summary_of(faults), *ending, *evidence]))


def _told(fault: Fault) -> str:
    marks = ["[simulated]"] * fault.simulated + [f"Run {fault.run_id}:"] * bool(fault.run_id)
    return " ".join([*marks, sentence(fault.summary)])
