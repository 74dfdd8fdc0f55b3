"""The report for a terminal, laid out like a compiler's error."""

import shutil
import sys
import textwrap
from collections.abc import Iterator

from rankscope_report.advice import DISRUPTIVE, retry_line
from rankscope_report.outline import location, outline
from rankscope_report.words import printable
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Report

Styled = tuple[str, str]  # a piece of text, and its Rich style

_COLOURS = {Cause.HEALTHY: "bold green", Cause.INCONCLUSIVE: "bold yellow"}
_WIDEST = 110
_BAR = 40  # characters for a whole step


def print_text(report: Report) -> None:
    """Prose is wrapped; quoted lines and commands never are, so that they can be searched for and pasted."""
    lines = _lines(report, min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST))
    if not sys.stdout.isatty():
        print("\n".join("".join(printable(text) for text, _ in line) for line in lines))
        return

    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in lines:
        console.print(Text.assemble(*((printable(text), style) for text, style in line)))


def _lines(report: Report, width: int) -> Iterator[list[Styled]]:
    def prose(text: str, first: str = "  ", style: str = "") -> Iterator[list[Styled]]:
        indent = " " * len(first)
        wrapped = textwrap.wrap(
            text, width, initial_indent=first, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
        return ([(line, style)] for line in wrapped)

    verdict, shown = report.verdict, outline(report)
    yield [(verdict.cause.value, _COLOURS.get(verdict.cause, "bold red")), (f": {shown.title}", "bold")]
    yield from prose(verdict.summary)
    yield []
    for label, value in shown.facts:
        yield [(f"  {label + ':':<12}", "dim"), (value, "bold" if label == "culprit" else "")]
    if retry := retry_line(report.retry):
        yield [(f"  {'retry:':<12}", "dim"), (retry, "bold")]
    if verdict.evidence:
        yield []
    for evidence in verdict.evidence:
        yield [("  --> ", "blue"), (location(evidence), "cyan")]
        yield [("   | ", "blue"), (evidence.text, "")]

    if shown.parts:
        yield from ([], [("Where the step goes", "bold")])
    for part in shown.parts:
        yield [
            (f"  {part.label:<20}{part.seconds:>9}{part.share:>6.0%}  ", ""),
            ("#" * round(part.share * _BAR), "cyan"),
        ]
    if shown.figures:
        yield from ([], [("Measured", "bold")])
    for label, value in shown.figures:
        yield [(f"  {label + ':':<20} ", "dim"), (value, "")]

    for heading, findings, more in shown.findings:
        yield from ([], [(heading, "bold")])
        for finding in findings:
            where = f" ({location(finding.evidence[0])})" if finding.evidence else ""
            yield from prose(finding.summary + where, "  - ")
        if more:
            yield from prose(f"and {more:,} more, in --format json", "  - ")
    if report.playbook:
        yield from ([], [("What to do", "bold")])
    for step in report.playbook:
        yield from prose(f"{step.title}.", f"  {step.priority}. ")
        if step.disruptive:
            is_said = step.guardrail.lower().startswith(DISRUPTIVE)
            yield from prose(step.guardrail if is_said else f"Disruptive. {step.guardrail}", "     ", "yellow")
        yield [("     $ ", "dim"), (step.command, "green")]
    if report.health.to_collect:
        yield from ([], [("What would settle it", "bold")])
    for action in report.health.to_collect:
        yield from prose(action, "  - ")
    yield []
    for line in shown.inputs:
        yield from prose(line, "", "yellow" if line.startswith("Could not") else "dim")
