"""The incident report, in Markdown. Text from logs stays text."""

from collections.abc import Iterable, Iterator, Sequence

from rankscope_report.advice import council_section, headline_markdown, playbook_section, retry_line
from rankscope_report.history_sheets import deltas_sheet
from rankscope_report.impact import impact
from rankscope_report.markdown import escape_markdown, fenced, markdown_line
from rankscope_report.outline import RULED_OUT, Outline, location, outline
from rankscope_report.sheet import Table, markdown_table
from rankscope_report.words import as_logged
from rankscope_schemas.causes import Cause
from rankscope_schemas.history import RunDeltas
from rankscope_schemas.report import Finding, Report

# No quoted line can pass for this: it follows its fence, and never a blank line.
_AFTER_DELTAS = "\n\n## Playbook\n"


def incident_report(report: Report) -> str:
    shown, retry = outline(report), retry_line(report.retry)
    title, summary = headline_markdown(report)
    blocks = [
        title,
        *_section("Summary", [summary, _labelled((label.capitalize(), value) for label, value in shown.facts)]),
        *_section("Should I retry?", [markdown_line(retry)]),
        *_section("Impact", _impact(report, shown)),
        *_section("Timeline", _timeline(report)),
        *_section("Evidence", _evidence(report, shown)),
        *_section("Ruled out", _ruled_out(report, shown)),
        *playbook_section(report),
        *_section("What would settle it", [_bullets(report.health.to_collect)]),
        *council_section(report),
    ]
    return "\n\n".join(blocks) + "\n"


def with_deltas(document: str, deltas: RunDeltas) -> str:
    """Adds a section to a report that was written earlier: a baseline can change at any time."""
    if not deltas.baseline:
        return document
    sheet = deltas_sheet(deltas)
    section = "\n\n".join(_section("Deltas", [markdown_line(sheet.summary), *map(markdown_table, sheet.tables)]))
    before, heading, after = document.partition(_AFTER_DELTAS)
    return f"{before}\n\n{section}{heading}{after}"


def _section(heading: str, blocks: Iterable[str], level: str = "##") -> list[str]:
    filled = [block for block in blocks if block]
    return [f"{level} {heading}", *filled] if filled else []


def _impact(report: Report, shown: Outline) -> Iterator[str]:
    cost = impact(report)
    if cost.losses or report.verdict.cause is not Cause.HEALTHY:
        yield markdown_line(" ".join([cost.headline(), *cost.caveats()]))
    rows = [[loss.in_words, cost.size if cost.gpus else None, cost.cost_of(loss)] for loss in cost.losses]
    yield markdown_table(Table(("time lost", "on", "cost"), rows))
    parts = [[part.label, part.seconds, f"{part.share:.0%}"] for part in shown.parts]
    yield markdown_table(Table(("part of the step", "time", "share"), parts))
    yield _labelled(shown.figures)


def _timeline(report: Report) -> Iterator[str]:
    job = report.job
    moments = [(moment.time, moment.what) for moment in job.timeline]
    if job.started_at and moments and job.started_at < moments[0][0]:
        moments.insert(0, (job.started_at, "The evidence begins."))
    rows = [[as_logged(time), what] for time, what in moments]
    yield markdown_table(Table(("time, as logged", "what happened"), rows)) or "No event has a time stamp."


def _evidence(report: Report, shown: Outline) -> Iterator[str]:
    for evidence in report.verdict.evidence:
        yield markdown_line(location(evidence))
        yield fenced(evidence.text)
    for heading, findings, more in shown.findings:
        if heading != RULED_OUT:
            yield from _section(heading, [_findings(findings, more)], "###")
    yield from _section("Files", [_bullets(shown.inputs)], "###")


def _ruled_out(report: Report, shown: Outline) -> Iterator[str]:
    found = [_findings(findings, more) for heading, findings, more in shown.findings if heading == RULED_OUT]
    yield from found or ["The evidence raised no other suspect."] * (report.verdict.cause is not Cause.HEALTHY)


def _findings(findings: Sequence[Finding], more: int) -> str:
    lines = [found.summary + (f" ({location(found.evidence[0])})" if found.evidence else "") for found in findings]
    return _bullets([*lines, f"and {more:,} more"] if more else lines)


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_line(line)}" for line in lines)


def _labelled(pairs: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- **{label}:** {escape_markdown(value)}" for label, value in pairs)
