"""Stands in for sysstat and numastat: their tables, worked out from /proc and /sys, so that the same readers serve.

Each gives one report every time it is asked, of the time since the one before.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from rankscope_tools.collect.processes import Stat, stats

# The columns of /proc/stat, in its order.
_CPU_COLUMNS = ("%usr", "%nice", "%sys", "%idle", "%iowait", "%irq", "%soft", "%steal")
_CPU_ORDER = ("%usr", "%nice", "%sys", "%iowait", "%irq", "%soft", "%steal", "%idle")
_DISK_COLUMNS = ("r/s", "rkB/s", "r_await", "w/s", "wkB/s", "w_await", "%util")
_SECTORS_IN_KB = 2


def cpus(proc: Path = Path("/proc")) -> Iterator[str]:
    def ticks() -> dict[str, int]:
        with (proc / "stat").open() as file:
            return dict(zip(_CPU_COLUMNS, map(int, file.readline().split()[1:]), strict=False))

    before = ticks()
    yield _banner() + _row(f"{_clock()}     CPU", _CPU_ORDER)
    while True:
        now = ticks()
        spent = {name: max(now[name] - before[name], 0) for name in now}  # iowait can run backwards
        before, total = now, sum(spent.values())
        yield _row(f"{_clock()}     all", [100 * spent[name] / total for name in _CPU_ORDER]) if total else ""


def processes(proc: Path = Path("/proc")) -> Iterator[str]:
    kernel_threads: set[int] = set()  # a large host has thousands

    def running() -> dict[tuple[int, int], Stat]:
        return {(its.pid, its.started): its for its in stats(proc, kernel_threads)}

    before, then, clock = running(), time.monotonic(), _clock()
    yield _banner()
    while True:
        lines = [f"\n{clock}       PID      %usr   %system      %CPU  Command\n"]  # under the interval's start
        now, moment, clock = running(), time.monotonic(), _clock()
        share = 100 / os.sysconf("SC_CLK_TCK") / (moment - then)
        for key, its in now.items():
            old = before.get(key)
            user, system = its.user - (old.user if old else 0), its.system - (old.system if old else 0)
            if user or system:
                figures = _row(f"{clock} {its.pid:9}", [ticks * share for ticks in (user, system, user + system)])
                lines.append(f"{figures.rstrip()}  {its.name}\n")
        before, then = now, moment
        yield "".join(lines)


def disks(proc: Path = Path("/proc")) -> Iterator[str]:
    def counters() -> dict[str, list[int]]:
        rows = (line.split() for line in (proc / "diskstats").read_text().splitlines())
        whole = (row for row in rows if not Path("/sys/class/block", row[2], "partition").exists())
        return {row[2]: [int(cell) for cell in row[3:13]] for row in whole if int(row[3]) or int(row[7])}

    before, then = counters(), time.monotonic()
    yield "$ iostat -dxty (as worked out from /proc/diskstats)\n" + _banner()
    while True:
        now, moment = counters(), time.monotonic()
        lines, seconds = [time.strftime("%Y-%m-%dT%H:%M:%S%z\n"), _row("Device    ", _DISK_COLUMNS)], moment - then
        for disk in sorted(now.keys() & before.keys()):
            rise = [max(new - old, 0) for new, old in zip(now[disk], before[disk], strict=True)]
            figures: list[float] = []
            for requests, _, sectors, waited_ms in (rise[:4], rise[4:8]):
                figures += requests / seconds, sectors / _SECTORS_IN_KB / seconds, waited_ms / (requests or 1)
            lines.append(_row(f"{disk:10}", [*figures, min(rise[9] / 10 / seconds, 100)]))
        before, then = now, moment
        yield "".join(lines) + "\n"


def numa_pages() -> Iterator[str]:
    files = sorted(Path("/sys/devices/system/node").glob("node*/numastat"))
    while files:
        nodes = [dict(map(str.split, file.read_text().splitlines())) for file in files]
        rows = [("", [file.parent.name for file in files]), *((key, [its[key] for its in nodes]) for key in nodes[0])]
        yield "".join(f"{name:16}{''.join(f' {cell:>15}' for cell in cells)}\n" for name, cells in rows)


def _banner() -> str:
    host = os.uname()
    day = time.strftime("%Y-%m-%d")
    return f"Linux {host.release} ({host.nodename}) \t{day} \t_{host.machine}_\t({os.cpu_count()} CPU)\n\n"


def _clock() -> str:
    return time.strftime("%H:%M:%S")


def _row(lead: str, cells: tuple[str, ...] | list[float]) -> str:
    return lead + "".join(f" {cell:>9}" if isinstance(cell, str) else f" {cell:9.2f}" for cell in cells) + "\n"
