"""`rankscope collect`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from rankscope.cli.output import fail

_YEAR_S = 365 * 86400


def _checked(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds <= _YEAR_S:
        raise typer.BadParameter("it must be above 0, and at most a year")
    return seconds


def _seconds(text: str) -> Any:
    return typer.Option(metavar="SECONDS", callback=_checked, help=text)


def collect(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="The job to run and watch.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.tgz", help="The archive to write. Required.")] = None,
    interval: Annotated[float, _seconds("The time between samples, rounded up to whole seconds.")] = 5,
    duration: Annotated[float | None, _seconds("Sample for only this long. The command goes on.")] = None,
    add: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="A log file or folder of the job. May be repeated.")
    ] = None,
    anonymize: Annotated[bool, typer.Option("--anonymize", help="Give hosts, addresses and users aliases.")] = False,
    all_nodes: Annotated[bool, typer.Option("--all-nodes", help="Run on every node of this Slurm job.")] = False,
    stacks_after: Annotated[float | None, _seconds("Take py-spy stacks after this long without output.")] = None,
    nsys: Annotated[float | None, _seconds("Trace the command with nsys for this long.")] = None,
    nsys_delay: Annotated[float, _seconds("Wait this long before the trace of --nsys.")] = 60,
    nccl_tests: Annotated[bool, typer.Option("--nccl-tests", help="Run all_reduce_perf at the end.")] = False,
    iperf3: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="Run iperf3 against this server at the end.")
    ] = None,
    into: Annotated[Path | None, typer.Option(hidden=True)] = None,  # how --all-nodes starts each node
) -> None:
    """Gather a host's evidence into one archive.

    With a command, it samples the host while that runs, and exits as the command did.

    Examples:
      rankscope collect --out node.tgz
      rankscope collect --out run.tgz -- torchrun --nproc-per-node 8 train.py
    """
    from rankscope_tools.collect.collecting import collect, collect_into
    from rankscope_tools.collect.request import Request
    from rankscope_tools.collect.signals import die_of
    from rankscope_tools.errors import ToolError

    request = Request(
        command=tuple(command or ()),
        interval_s=interval,
        duration_s=duration,
        added=tuple(add or ()),
        stacks_after_s=stacks_after,
        nsys_s=nsys,
        nsys_delay_s=nsys_delay,
        nccl_tests=nccl_tests,
        iperf3_server=iperf3,
    )
    try:
        if into:
            code = collect_into(request, into)
        elif out:
            # Now, since a cancelled job has no time to spare for it.
            from rankscope.bundling import write_bundle
            from rankscope_tools.privacy.key import users_key

            if anonymize:
                users_key()  # better refused now than after the job
            pack = partial(write_bundle, anonymize=anonymize, command=request.command)
            code = collect(request, out, pack, all_nodes=all_nodes)
        else:
            fail("--out FILE.tgz is required")
    except ToolError as error:
        fail(str(error))
    if code < 0:
        die_of(-code)
    raise typer.Exit(128 - code if code < 0 else code)
