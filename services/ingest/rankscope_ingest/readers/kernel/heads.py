"""What stands before a kernel message: proof that it is one, its host, and the time since boot."""

import re
from dataclasses import replace

from rankscope_ingest.line import Line
from rankscope_ingest.prefixes import split_prefixes
from rankscope_ingest.stamps import UPTIME, find_stamp
from rankscope_schemas.facts.base import Clock, Origin
from rankscope_schemas.facts.node import Boot

_REACH = 200

# Words that nearly every kernel log has, and no job prints behind a bare time stamp.
_KERNEL_WORDS = (
    "Linux version ", "NVRM: ", "nvidia-uvm: ", "nvidia-nvlink: ", "nvidia-peermem ", "nvidia: ", "amdgpu 0", "mlx5_core ",
    "pci 0000:", "audit: type=", "EXT4-fs ", "IPv6: ADDRCONF", "entered promiscuous mode", "perf: interrupt took",
)  # fmt: skip
_FROM_JOURNAL = r'(?:_TRANSPORT|SYSLOG_IDENTIFIER)" ?: ?"kernel"'
HEAD_TRIGGERS = (
    " kernel: ",
    _FROM_JOURNAL,
    r"^kern *:",
    r"^\[[ \d]{5,9}\.\d{6}\]",
    r",-;",
    *map(re.escape, _KERNEL_WORDS),
)

# [  412.118305] ...      kern  :warn  : ...      4,1207,412118305,-;...
_KERNELS_OWN = re.compile(r"(?:<\d>)?\[[ \d]{5,9}\.\d{6}\]|kern *: *[a-z]{3,6} *:|\d{1,3},\d{1,12},\d{1,18},[-c+][,;]")
# [Sat Mar 28 16:06:41 2026] ...      2026-03-28T16:06:41,118305+00:00 ...
_WALL_CLOCK = re.compile(r"\[\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}\] |T\d\d:\d\d:\d\d,\d{6}[+-]")
# Sat 2026-03-28 16:06:41 UTC node07 kernel:      [  412.118305] node07 kernel:      Mar 28 16:06:41 node07 earlyoom:
_SYSLOG = re.compile(
    r"(?:(?:[a-z] [ \d]\d |T)\d\d:\d\d:\d\d\S{0,16}|:\d\d (?:[A-Z]{3,5}|[+-]\d{2,4})|\d\.\d{6}\]?) "
    r"(?P<host>[A-Za-z0-9][\w.-]{0,80}) (?:(?P<kernel>kernel)|systemd-networkd|earlyoom): "
)
_BANNER = re.compile(r"(?:kernel:|\]|[+-]\d\d:\d\d) Linux version \d")


def is_kernel_line(line: Line) -> bool:
    if _KERNELS_OWN.match(line.body) or _FROM_JOURNAL in line.hits:
        return True
    if syslog := _SYSLOG.search(line.text, 0, _REACH):
        return bool(syslog["kernel"])
    return bool(_WALL_CLOCK.search(line.text, 0, _REACH)) and any(word in line.text for word in _KERNEL_WORDS)


def origin_of(line: Line, message_start: int) -> Origin:
    """A message's own `ib0: ` would pass for pdsh's name of a node, which stands first and before the message."""
    origin, _ = split_prefixes(line.text[:message_start])
    host = line.origin.host
    if not host and (syslog := _SYSLOG.search(line.text, 0, _REACH)):
        host = syslog["host"]
    if host in ("localhost", "localhost.localdomain"):
        host = None
    label = origin.label if origin.label and line.text.startswith(origin.label) else None
    return replace(origin, host=host, label=label)


def read_boot(line: Line) -> Boot | None:
    """When the host started: the wall clock less the uptime, or the time of the kernel's first line."""
    if found := UPTIME.search(line.text, 0, _REACH):
        uptime_s = float(found[1])
    elif found := _BANNER.search(line.text, 0, _REACH):
        uptime_s = 0
    else:
        return None
    now = find_stamp(line.text[: found.end()])
    if now is None or now.clock is Clock.BOOT:
        return None
    return Boot(at=line.place(time=replace(now, seconds=now.seconds - uptime_s)), origin=origin_of(line, found.start()))
