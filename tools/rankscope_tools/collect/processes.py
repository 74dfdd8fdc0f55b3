"""The host's processes, as /proc shows them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_KERNEL_THREAD = 0x200000  # PF_KTHREAD


class Stat(NamedTuple):
    """Times are in clock ticks."""

    pid: int
    name: str
    parent: int
    user: int
    system: int
    started: int


def stats(proc: Path, kernel_threads: set[int]) -> Iterator[Stat]:
    """Leaves out the kernel's threads, and notes them in `kernel_threads`, so as not to read them again."""
    pids = {int(name) for name in os.listdir(proc) if name.isdecimal()}  # noqa: PTH208 - far cheaper
    kernel_threads &= pids
    for pid in sorted(pids - kernel_threads):
        try:
            file = os.open(f"{proc}/{pid}/stat", os.O_RDONLY)
            try:
                head, _, rest = os.read(file, 1024).rpartition(b")")
            finally:
                os.close(file)
        except OSError:
            continue  # it has ended
        cells = rest.split(None, 20)
        if int(cells[6]) & _KERNEL_THREAD:
            kernel_threads.add(pid)
        else:
            name = "_".join(head.partition(b"(")[2].decode(errors="replace").split())
            yield Stat(pid, name, int(cells[1]), int(cells[11]), int(cells[12]), int(cells[19]))


def family(pid: int) -> list[int]:
    """The process and its descendants, parents first."""
    children = defaultdict(list)
    for its in stats(Path("/proc"), set()):
        children[its.parent].append(its.pid)
    found = [pid]
    for parent in found:
        found += children.pop(parent, [])
    return found


def first_variables(pid: int | str) -> dict[str, str]:
    """Those that the process was started with. Raises `OSError`."""
    entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
