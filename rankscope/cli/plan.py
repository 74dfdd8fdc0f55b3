"""`rankscope plan` and `rankscope agents`: one part of the report, for files or for a simulated job."""

from collections.abc import Callable
from typing import Annotated, Literal

import typer

from rankscope.cli.diagnosing import report_or_fail
from rankscope.cli.options import PlaybookFolder, Targets, parse_targets
from rankscope.cli.output import fail
from rankscope.cli.sheets import Form, SheetFormat
from rankscope.cli.simulated import Cluster, Gpus, Knobs, Markdown, Nodes, Out, Seed, evidence_of, simulation
from rankscope_schemas.report import Report

Part = Literal["playbook", "council"]


def _command(name: str, part: Part, summary: str) -> Callable[..., None]:
    def command(
        paths: Annotated[
            list[str] | None, typer.Argument(metavar="[PATH...]", help="Files, folders, archives, or - for stdin.")
        ] = None,
        form: Form = SheetFormat.TEXT,
        markdown: Markdown = False,
        targets: Targets = None,
        playbooks: PlaybookFolder = None,
        scenario: Annotated[
            str | None, typer.Option(help="Make up a job instead, as simulate does. The options below shape it.")
        ] = None,
        gpus: Gpus = None,
        nodes: Nodes = None,
        seed: Seed = 0,
        cluster: Cluster = None,
        knobs: Knobs = None,
        out: Out = None,
    ) -> None:
        if markdown and form is SheetFormat.JSON:
            fail("--markdown contradicts --format json")
        wanted = parse_targets(targets)
        if scenario and not paths:
            with evidence_of(simulation(scenario, gpus, nodes, seed, cluster, knobs), out) as folder:
                report = report_or_fail([folder], targets=wanted, playbooks=playbooks)
        elif paths and not scenario:
            if seed or any(option is not None for option in (gpus, nodes, cluster, knobs, out)):
                fail("--gpus, --nodes, --seed, --cluster, --set and --out go with --scenario")
            report = report_or_fail(paths, targets=wanted, playbooks=playbooks)
        else:
            fail("give either the paths of a job's files, or --scenario")
        print(_rendered(report, part, SheetFormat.MARKDOWN if markdown else form))

    command.__name__ = name
    command.__doc__ = f"""{summary}

    Examples:
      rankscope {name} logs/
      rankscope {name} --scenario network_saturation --markdown

    Exits 0 whatever the verdict, and 2 on an error.
    """
    return command


def _rendered(report: Report, part: Part, form: SheetFormat) -> str:
    if form is SheetFormat.JSON:
        return report.model_dump_json(include={str(part)}, indent=2)
    from rankscope_report import advice

    if part == "playbook":
        return (advice.playbook_text if form is SheetFormat.TEXT else advice.playbook_markdown)(report)
    return (advice.council_text if form is SheetFormat.TEXT else advice.council_markdown)(report)


plan = _command("plan", "playbook", "Print a job's playbook: commands, checks and rollbacks.")
agents = _command("agents", "council", "Print what six roles, from SRE to QA, make of a job.")
