"""What `launch` prints: the report, and for a repeated run how it compares. Keys may be added, and never renamed."""

from dataclasses import replace

from rankscope_report.history_sheets import comparison_sheet
from rankscope_report.sheet import Sheet
from rankscope_schemas.history import Comparison
from rankscope_schemas.report import Model, Report
from rankscope_tools.launch.record import Ending, Link
from rankscope_tools.launch.success import Success


class Run(Model):
    id: str
    folder: str
    ending: Ending | None
    job_id: str | None
    server_run: str | None
    repeats: Link | None


class Result(Report):
    run: Run
    comparison: Comparison | None = None
    success: Success | None = None


def sheets(result: Result) -> list[Sheet]:
    """They follow the report, so that the answer is the last thing on the screen."""
    if not (result.comparison and (success := result.success) and result.run.repeats):
        return []
    notes = [f"step: {success.step}", f"its success metric: {success.success_metric}"] if success.step else []
    made = " ".join(f"{key}={value}" for key, value in result.run.repeats.set.items())
    answer = Sheet(f"success metric: {success.status}", success.reason, [], [f"changed: {made or 'nothing'}", *notes])
    return [replace(comparison_sheet(result.comparison), notes=()), answer]
