"""One run of `collect`, from the start of the command to the archive."""

import os
import time
from pathlib import Path

from rankscope_bundle.errors import os_reason
from rankscope_tools.collect import allocation
from rankscope_tools.collect.allocation import Allocation
from rankscope_tools.collect.archive import Archive, Pack, say
from rankscope_tools.collect.benchmarks import iperf3_values
from rankscope_tools.collect.host import Host
from rankscope_tools.collect.request import Request
from rankscope_tools.errors import ToolError

_EXIT_ERROR = 2
_GLANCE_S = 0.5


def collect(request: Request, out: Path, pack: Pack, *, all_nodes: bool = False) -> int:
    """Returns the exit code, negative for a signal. Raises `ToolError`, but only before the command starts."""
    _check(request)
    _reserve_standard_descriptors()
    if all_nodes:
        allocation.check()
    archive = Archive(allocation.spared(out) if all_nodes else out, request, pack)
    try:
        collector = (Allocation if all_nodes else Host)(request, archive.staging)
    except OSError as error:
        archive.discard()
        raise ToolError(f"--out {out}: {os_reason(error)}") from error
    return _run(collector, request, archive)


def collect_into(request: Request, staging: Path) -> int:
    """One node's part of `--all-nodes`."""
    try:
        if not staging.is_dir():
            raise ToolError(f"this node cannot see {staging.parent}: put --out on a file system that all nodes share")
        host = Host(request, staging)
    except OSError as error:
        raise ToolError(f"{staging}: {os_reason(error)}") from error
    return _run(host, request, None)


def _check(request: Request) -> None:
    for flag, value in (("--nsys", request.nsys_s), ("--stacks-after", request.stacks_after_s)):
        if value and not request.command:
            raise ToolError(f"{flag} needs a command")
    if request.iperf3_server is not None:
        iperf3_values(request.iperf3_server)


def _reserve_standard_descriptors() -> None:
    """A daemon may have closed them, and the command's output would then go to whichever file we open next."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _run(collector: Host | Allocation, request: Request, archive: Archive | None) -> int:
    workload, answered = collector.start(), None
    if workload and workload.problem:
        say(workload.problem)
    while workload and not workload.ended.wait(_GLANCE_S):
        # It may be writing a checkpoint, or ignoring the signal. It is left alone, and SIGKILL must find a bundle.
        if (stop := collector.signals.stop) is not answered and stop and time.time() > stop.time_s + collector.grace_s:
            answered = stop
            collector.gather()
            if archive:
                archive.write(is_final=False)
    collector.gather()
    is_written = not archive or archive.write(is_final=True)
    collector.close()
    if workload and (request.command or workload.code):
        return workload.code
    if request.command and (stop := collector.signals.stop):
        return -stop.number
    return 0 if is_written else _EXIT_ERROR
