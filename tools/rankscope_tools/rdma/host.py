"""What the recommendation needs beside the RDMA ports: the GPUs' maker, and an interface for TCP."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rankscope_tools.rdma.fabric import is_listable
from rankscope_tools.rdma.sysfs import attribute, entries

Gpus = Literal["nvidia", "amd"]

_GPU_VENDORS: dict[str | None, Gpus] = {"0x10de": "nvidia", "0x1002": "amd"}
_GPU_CLASSES = ("0x03", "0x12")  # display controller; processing accelerator, as the MI300 is
# Local bridges, tunnels and the link to the BMC do not lead to the other nodes.
_NOT_TO_PEERS = ("docker", "virbr", "br-", "veth", "tun", "wg", "tailscale", "usb", "idrac", "tmfifo")
_ROUTE_UP, _ROUTE_REJECT = 0x1, 0x200
_MOST_TABLE_BYTES = 16 << 20


@dataclass(frozen=True)
class Bootstrap:
    interface: str | None = None
    ipv6: bool = False
    why_none: str = ""


def root_of(sysfs: Path) -> Path:
    """Where proc/ and usr/ would be: / for /sys, and the top of a sosreport for its sys/."""
    return sysfs.resolve().parent


def is_live(sysfs: Path) -> bool:
    return sysfs.resolve() == Path("/sys")


def find_gpus(sysfs: Path) -> Gpus | None:
    makers = {
        _GPU_VENDORS.get(attribute(device / "vendor"))
        for device in entries(sysfs / "bus/pci/devices")
        if (attribute(device / "class") or "").startswith(_GPU_CLASSES)
    } - {None}
    return makers.pop() if len(makers) == 1 else None


def find_bootstrap(sysfs: Path) -> Bootstrap:
    """The default route's interface has an address and leads off the host. An RDMA rail may reach only its own rail."""
    tables = root_of(sysfs) / "proc/net"
    if not os.path.lexists(tables / "route"):
        return Bootstrap(why_none="sysfs holds no routes, and there is no proc/net/route beside it")
    for ipv6 in (False, True):
        routes = list(_default_routes(tables, ipv6))
        best = sorted({name for metric, name in routes if metric == min(routes)[0]})
        if len(best) > 1:
            return Bootstrap(why_none=f"the default route leaves by several interfaces ({', '.join(best)})")
        if best:
            (name,) = best
            is_up = attribute(sysfs / "class/net" / name / "operstate") in ("up", "unknown")
            if is_up and is_listable(name) and name != "lo" and not name.startswith(_NOT_TO_PEERS):
                return Bootstrap(name, ipv6)
            return Bootstrap(why_none=f"the default route's interface, {name}, may not lead to the other nodes")
    return Bootstrap(why_none="the host has no default route")


def _default_routes(tables: Path, ipv6: bool) -> Iterator[tuple[int, str]]:
    for line in (attribute(tables / ("ipv6_route" if ipv6 else "route"), _MOST_TABLE_BYTES) or "").splitlines():
        try:
            if ipv6:
                # destination, its length, source, its length, next hop, metric, references, uses, flags, interface
                _, mask, _, _, _, metric, _, _, flags, name = line.split()
            else:
                # eth0  00000000  0100000A  0003  0  0  100  00000000  0  0  0
                name, _, _, flags, _, _, metric, mask, *_ = line.split()
            if int(mask, 16) == 0 and int(flags, 16) & (_ROUTE_UP | _ROUTE_REJECT) == _ROUTE_UP:
                yield int(metric, 16 if ipv6 else 10), name
        except ValueError:
            continue  # the heading
