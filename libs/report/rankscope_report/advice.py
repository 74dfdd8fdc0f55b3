"""The playbook and the council, each by itself, as text and as Markdown. No result ends in a newline."""

from collections.abc import Iterator

from rankscope_report.markdown import escape_markdown, fenced, markdown_line
from rankscope_report.outline import title_of
from rankscope_report.words import listing, printable, sentence, wrapped
from rankscope_schemas.report import Report, Retry, Step

DISRUPTIVE = "disruptive"
_NO_STEPS = "No step applies to this run."


def retry_line(retry: Retry) -> str:
    """The answer to "should I just retry?", or nothing where the question does not arise."""
    answer = {
        "retry": "Yes.",
        "exclude_and_retry": f"Yes, without {listing(retry.exclude_hosts)}.",
        "fix_first": "No, fix it first.",
    }.get(retry.action)
    return f"{answer} {retry.reason and sentence(retry.reason)}".strip() if answer else ""


def step_tags(step: Step) -> str:
    return f"{step.owner}, {DISRUPTIVE}" if step.disruptive else step.owner


def step_details(step: Step) -> list[tuple[str, str]]:
    labels = ("Success", "Check", "Care", "Undo")
    return list(zip(labels, (step.success_metric, step.validation, step.guardrail, step.rollback), strict=True))


def playbook_text(report: Report) -> str:
    """A command is never wrapped, so that it can be pasted."""
    retry = retry_line(report.retry)
    blocks = [_headline_text(report), wrapped(f"Retry? {retry}", "  ") if retry else ""]
    for step in report.playbook:
        lines = [wrapped(f"{step.title} ({step_tags(step)})", f"{step.priority:>3}. ")]
        lines.append(f"     $ {printable(step.command)}")
        lines += (wrapped(text, f"     {label.lower() + ':':<9}") for label, text in step_details(step))
        blocks.append("\n".join(lines))
    return "\n\n".join(filter(None, [*blocks, "" if report.playbook else f"  {_no_steps(report)}"]))


def council_text(report: Report) -> str:
    opinions = (
        "\n".join([opinion.role, wrapped(opinion.advice, "  "), wrapped(opinion.because, "  because: ")])
        for opinion in report.council
    )
    return "\n\n".join([_headline_text(report), *opinions])


def playbook_markdown(report: Report) -> str:
    retry = retry_line(report.retry)
    answer = [f"**Retry?** {escape_markdown(retry)}"] if retry else []
    return "\n\n".join([*headline_markdown(report), *answer, *playbook_section(report)])


def council_markdown(report: Report) -> str:
    return "\n\n".join([*headline_markdown(report), *council_section(report)])


def playbook_section(report: Report) -> Iterator[str]:
    yield "## Playbook"
    if not report.playbook:
        yield _no_steps(report)
    for step in report.playbook:
        yield f"### {step.priority}. {escape_markdown(step.title)} ({step_tags(step)})"
        yield fenced(step.command, "sh")
        yield "\n".join(f"- **{label}:** {escape_markdown(text)}" for label, text in step_details(step))


def council_section(report: Report) -> Iterator[str]:
    if report.council:
        yield "## Council"
    for opinion in report.council:
        yield f"### {escape_markdown(opinion.role)}"
        yield markdown_line(opinion.advice)
        yield f"*Because:* {escape_markdown(opinion.because)}"


def _no_steps(report: Report) -> str:
    return report.retry.reason if report.correction else _NO_STEPS


def _headline_text(report: Report) -> str:
    verdict = report.verdict
    return f"{verdict.cause}: {title_of(report)}\n{wrapped(verdict.summary, '  ')}"


def headline_markdown(report: Report) -> list[str]:
    verdict = report.verdict
    return [f"# `{verdict.cause}`: {title_of(report)}", markdown_line(verdict.summary)]
