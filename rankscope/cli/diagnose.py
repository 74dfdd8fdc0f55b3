"""`rankscope diagnose`."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankscope.cli.options import PlaybookFolder, Targets, parse_targets
from rankscope.cli.output import ReportFormat, exit_code, fail, print_report
from rankscope.cli.progress import reading_progress
from rankscope_schemas.report import Report

if TYPE_CHECKING:
    from rankscope.offline import MoreEvidence

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, archives, or - for stdin.")]


def diagnose(
    paths: Paths,
    form: Annotated[ReportFormat, typer.Option("--format", help="How to print the report.")] = ReportFormat.TEXT,
    targets: Targets = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, envvar="RANKSCOPE_WORKERS", help="Processes that read large input. By default, one a core."
        ),
    ] = None,
    playbooks: PlaybookFolder = None,
    prometheus: Annotated[
        str | None, typer.Option(metavar="URL", help="Add its GPU and node series of the job's hosts and hours.")
    ] = None,
) -> None:
    """Diagnose a job from its logs, with no server.

    Exits 0 if the job was healthy, 1 with a cause, 2 on an error, and 3 if the evidence does not decide.
    """
    gc.disable()  # facts form no cycles, and the collector would go over all of them again and again
    report = print_diagnosis(paths, form, targets, workers, playbooks, prometheus)
    gc.freeze()  # or the interpreter would go over all the facts once more as it exits
    raise typer.Exit(exit_code(report.verdict.cause))


def print_diagnosis(
    paths: Sequence[str | Path],
    form: ReportFormat,
    targets: list[str] | None,
    workers: int | None = None,
    playbooks: Path | None = None,
    prometheus: str | None = None,
) -> Report:
    if form is not ReportFormat.HTML:
        report = report_or_fail(paths, targets, workers, playbooks, prometheus)
        print_report(report, form)
        return report

    from rankscope.viewing import view_of
    from rankscope_report.pages.run import run_page
    from rankscope_report.pages.site import Site

    with _reading() as progress:
        view = view_of(paths, progress, parse_targets(targets), workers, playbooks, _more_from(prometheus))
    print(run_page(view, Site()), end="")
    return view.report


def report_or_fail(
    paths: Sequence[str | Path],
    targets: list[str] | None,
    workers: int | None = None,
    playbooks: Path | None = None,
    prometheus: str | None = None,
) -> Report:
    from rankscope.offline import report_on

    with _reading() as progress:
        return report_on(paths, progress, parse_targets(targets), workers, playbooks, _more_from(prometheus))


@contextmanager
def _reading() -> Iterator[Callable[[str, int], None] | None]:
    from rankscope_bundle.errors import InputError

    try:
        with reading_progress() as progress:
            yield progress
    except InputError as error:
        fail(str(error))


def _more_from(prometheus: str | None) -> "MoreEvidence | None":
    if prometheus is None:
        return None

    from rankscope.cli.fetching import series_for

    return partial(series_for, prometheus)
