"""What the commands that diagnose files share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from rankscope.cli.output import ReportFormat, fail, print_report
from rankscope.cli.progress import reading_progress
from rankscope_bundle.errors import InputError
from rankscope_schemas.report import Report

if TYPE_CHECKING:
    from rankscope.offline import Options


@contextmanager
def reading() -> Iterator[Callable[[str, int], None] | None]:
    """Shows progress, and ends the command if the input is at fault."""
    try:
        with reading_progress() as progress:
            yield progress
    except InputError as error:
        fail(str(error))


def report_or_fail(paths: Sequence[str | Path], **options: Unpack["Options"]) -> Report:
    from rankscope.offline import report_on

    with reading() as progress:
        return report_on(paths, progress, **options)


def print_diagnosis(paths: Sequence[str | Path], form: ReportFormat, **options: Unpack["Options"]) -> Report:
    if form is not ReportFormat.HTML:
        report = report_or_fail(paths, **options)
        print_report(report, form)
        return report

    from rankscope.viewing import view_of
    from rankscope_report.pages.run import run_page
    from rankscope_report.pages.site import Site

    with reading() as progress:
        view = view_of(paths, progress, **options)
    print(run_page(view, Site()), end="")
    return view.report
