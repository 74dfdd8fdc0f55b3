"""Chooses the ports that a job should use: those of the compute fabric."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rankscope_tools.rdma.model import Port

# The libraries split their lists at these, or read them as "not" and "exactly".
_UNLISTABLE = re.compile(r"^[=^-]|[,:\s\ufffd]")
# smi0: a ConnectX-8's second face, for subnet management only
_MANAGEMENT = re.compile(r"smi\d+")


@dataclass(frozen=True)
class Fabric:
    ports: list[Port]
    """Every port of the host; one that is not chosen has `left_out`."""
    ipv6: bool = False

    @property
    def chosen(self) -> list[Port]:
        return [port for port in self.ports if not port.left_out]

    @property
    def gid_index(self) -> int | None:
        """Only one that is right for every chosen port."""
        indexes = {port.gid_for(self.ipv6) for port in self.chosen}
        return indexes.pop() if len(indexes) == 1 else None


def choose_fabric(ports: Sequence[Port]) -> Fabric:
    reasons = [_unusable(port, ports) for port in ports]
    usable = [port for port, reason in zip(ports, reasons, strict=True) if not reason]
    if not usable:
        return Fabric(_marked(ports, reasons))
    typical = _typical(usable)
    reasons = [reason or _unlike(port, typical) for port, reason in zip(ports, reasons, strict=True)]

    alike = [port for port, reason in zip(ports, reasons, strict=True) if not reason]
    with_ipv4, with_ipv6 = (sum(port.gid_for(ipv6) is not None for port in alike) for ipv6 in (False, True))
    ipv6 = with_ipv6 > with_ipv4
    if with_ipv4 or with_ipv6:
        unaddressed = f"no RoCE v2 IPv{6 if ipv6 else 4} address"
        reasons = [
            reason or (unaddressed if port.gids_known and port.gid_for(ipv6) is None else None)
            for port, reason in zip(ports, reasons, strict=True)
        ]
    return Fabric(_marked(ports, reasons), ipv6)


def is_listable(name: str) -> bool:
    return name.isprintable() and not _UNLISTABLE.search(name)


def _unusable(port: Port, ports: Sequence[Port]) -> str | None:
    if not port.is_active:
        return "not active" if port.state else "state unreadable"
    if not is_listable(port.name):
        return "name unfit for a list"
    if _MANAGEMENT.fullmatch(port.name):
        return "management device"
    if port.is_virtual and any(_stands_in(other, port) for other in ports):
        return "virtual function"
    return None


def _stands_in(physical: Port, virtual: Port) -> bool:
    """Both share one wire. Where only the virtual function has an address, it is the one that is meant for use."""
    is_parent = physical.pci == virtual.parent_pci if virtual.parent_pci else physical.vendor == virtual.vendor
    is_reachable = bool(physical.address or physical.ipv6_address) or not (virtual.address or virtual.ipv6_address)
    return is_parent and is_reachable and physical.is_active and not physical.is_virtual


def _typical(ports: Sequence[Port]) -> Port:
    """A port of the kind that carries the most in all. Rate alone would not do: a front end can be as fast."""
    kinds: dict[object, list[Port]] = defaultdict(list)
    for port in ports:
        kinds[port.vendor, port.link_layer, port.rate_gbits_s].append(port)

    def weight(kind: list[Port]) -> tuple[float, float, bool, int]:
        rate = kind[0].rate_gbits_s or 0
        return rate * len(kind), rate, kind[0].link_layer == "InfiniBand", len(kind)

    return max(kinds.values(), key=weight)[0]


def _unlike(port: Port, typical: Port) -> str | None:
    if port.rate_gbits_s and typical.rate_gbits_s and port.rate_gbits_s < typical.rate_gbits_s:
        return "slower"
    # NCCL refuses to connect InfiniBand to RoCE.
    if port.link_layer and typical.link_layer and port.link_layer != typical.link_layer:
        return "other link layer"
    if port.vendor and typical.vendor and port.vendor != typical.vendor:
        return "other vendor"
    if "bond" in port.name and "bond" not in typical.name:
        return "bond beside single ports"
    return None


def _marked(ports: Sequence[Port], reasons: Sequence[str | None]) -> list[Port]:
    return [port.model_copy(update={"left_out": reason}) for port, reason in zip(ports, reasons, strict=True)]
