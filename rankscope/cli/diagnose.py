"""`rankscope diagnose`."""

import gc
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from rankscope.cli.diagnosing import print_diagnosis
from rankscope.cli.options import Paths, PlaybookFolder, Targets, parse_targets
from rankscope.cli.output import ReportFormat, exit_code

if TYPE_CHECKING:
    from rankscope.offline import MoreEvidence


def diagnose(
    paths: Paths,
    form: Annotated[ReportFormat, typer.Option("--format", help="How to print the report.")] = ReportFormat.TEXT,
    targets: Targets = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            envvar="RANKSCOPE_WORKERS",
            help="Processes that read large input.",
            show_default="one for each core",
        ),
    ] = None,
    playbooks: PlaybookFolder = None,
    prometheus: Annotated[
        str | None, typer.Option(metavar="URL", help="Add this Prometheus's GPU and node series for the job's hosts.")
    ] = None,
) -> None:
    """Name a job's cause and culprit, from its logs.

    Examples:
      rankscope diagnose slurm-7310.out nodes/ bundle.tgz
      kubectl logs job/train | rankscope diagnose -
      rankscope diagnose logs/ --format html > incident.html

    Exits 0 if the job was healthy, 1 with a cause, 2 on an error, and 3 if the evidence does not decide.
    """
    gc.disable()  # facts form no cycles, and the collector would go over all of them again and again
    report = print_diagnosis(
        paths, form, targets=parse_targets(targets), workers=workers, playbooks=playbooks, more=_more_from(prometheus)
    )
    gc.freeze()  # or the interpreter would go over all the facts once more as it exits
    raise typer.Exit(exit_code(report.verdict.cause))


def _more_from(prometheus: str | None) -> "MoreEvidence | None":
    if prometheus is None:
        return None

    from rankscope.cli.prometheus import series_for

    return partial(series_for, prometheus)
