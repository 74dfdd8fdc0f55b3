"""The report as Markdown or as a page. Text from logs stays text in both."""

from functools import cache
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from rankscope_report.advice import retry_line, step_details, step_tags
from rankscope_report.incident import incident_report
from rankscope_report.outline import location, outline
from rankscope_schemas.report import Report


def render_document(report: Report, form: Literal["markdown", "html"]) -> str:
    if form == "markdown":
        return incident_report(report)
    return _environment().get_template("report.html").render(report=report, outline=outline(report))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rankscope_report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(location=location, answer=retry_line, tags=step_tags, details=step_details)
    return environment
