"""What is wrong with a host's RDMA ports, or doubtful in the choice among them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rankscope_report.words import listing
from rankscope_tools.rdma.fabric import Fabric
from rankscope_tools.rdma.model import Port

_NCCL_MOST_PORTS = 32  # MAX_IB_DEVS


def cautions(fabric: Fabric, default_route: str | None) -> list[str]:
    return [*_inactive(fabric), *_doubts(fabric, default_route), *_gids(fabric), *_firmware(fabric)]


def _inactive(fabric: Fabric) -> Iterator[str]:
    down = [port for port in fabric.ports if port.state and not port.is_active]
    if down:
        states = listing([f"{port.label} ({port.state})" for port in down], most=9)
        no_manager = any(port.state == "INIT" and port.link_layer == "InfiniBand" for port in down)
        hint = " INIT means that no subnet manager has set the port up." if no_manager else ""
        yield f"Not active, and left out: {states}.{hint}"
    if unread := [port for port in fabric.ports if not port.state]:
        yield f"The state of {_names(unread)} cannot be read. If this is a copy of /sys, it lacks what links point to."
    if not fabric.chosen:
        yield "No port can be used, so nothing is recommended. NCCL would fall back to TCP sockets."
    elif len(down) > len(fabric.chosen):
        yield "More ports are down than in use. If those are the compute fabric, the variables name the front end."


def _doubts(fabric: Fabric, default_route: str | None) -> Iterator[str]:
    chosen = fabric.chosen
    kinds = {(port.vendor, port.model, port.link_layer) for port in chosen}
    slower = [port for port in fabric.ports if port.left_out == "slower"]
    if twins := [port for port in slower if port.model and (port.vendor, port.model, port.link_layer) in kinds]:
        yield (
            f"Left out as slower, though of the same model as the ports in use: {_rates(twins)}. "
            "Unless that is a front-end or storage port, its link has come up below its rate."
        )
    if len({port.rate_gbits_s for port in chosen} - {None}) > 1:
        yield f"The ports in use differ in rate, and the slowest sets the pace: {_rates(chosen)}."
    others = [port for port in fabric.ports if port.left_out in ("other vendor", "other link layer")]
    if others and (len(others) >= len(chosen) or _fastest(others) > _fastest(chosen)):
        yield f"Either {_names(chosen)} or {_names(others)} could be the compute fabric. Check that it is the former."
    routed = [port for port in chosen if default_route and port.netdev == default_route]
    if routed and len(routed) < len(chosen):
        yield f"{_names(routed)} carries the default route. If it is the front end, take it out of the lists."
    if len(chosen) > _NCCL_MOST_PORTS:
        yield f"NCCL uses only the first {_NCCL_MOST_PORTS} of the {len(chosen)} ports."


def _gids(fabric: Fabric) -> Iterator[str]:
    if bare := [port for port in fabric.ports if (port.left_out or "").startswith("no RoCE")]:
        yield f"Left out, having {bare[0].left_out} and so no GID to reach the others by: {_names(bare)}."
    by_index: dict[int | None, list[Port]] = defaultdict(list)
    for port in fabric.chosen:
        if port.is_roce:
            by_index[port.gid_for(fabric.ipv6)].append(port)
    without = by_index.pop(None, [])
    if unread := [port for port in without if not port.gids_known]:
        yield f"The GID table of {_names(unread)} cannot be read, so no GID index is set."
    if bare := [port for port in without if port.gids_known]:
        yield f"No RoCE v2 GID with an IP address on {_names(bare)}, so no GID index is set. Assign addresses."
    if len(by_index) > 1:
        indexes = "; ".join(f"{index} on {_names(ports)}" for index, ports in by_index.items())
        yield (
            f"GID indexes differ: {indexes}. No one value fits, so none is set: unset NCCL_IB_GID_INDEX, "
            "and NCCL 2.21 or later finds each port's own."
        )


def _firmware(fabric: Fabric) -> Iterator[str]:
    families: dict[object, dict[tuple[int, ...], list[Port]]] = defaultdict(lambda: defaultdict(list))
    for port in fabric.ports:
        if version := tuple(map(int, re.findall(r"\d{1,18}", port.firmware or ""))):
            # Each chip has its own series. NVIDIA's first number names it: 28 is ConnectX-7, 32 BlueField-3.
            chip = version[0] if port.vendor == "mlx5" else port.model
            families[port.vendor, chip][version].append(port)
    for versions in families.values():
        if len(versions) > 1:
            *older, newest = (versions[version] for version in sorted(versions))
            behind = "; ".join(f"{ports[0].firmware} on {_devices(ports)}" for ports in older)
            yield (
                f"Mixed firmware: the newest is {newest[0].firmware}, on {_devices(newest)}. Older: {behind}. "
                "No port is left out for this."
            )


def _fastest(ports: Iterable[Port]) -> float:
    return max(port.rate_gbits_s or 0 for port in ports)


def _names(ports: Iterable[Port]) -> str:
    return listing([port.label for port in ports], most=9)


def _devices(ports: Iterable[Port]) -> str:
    return listing(list(dict.fromkeys(port.name for port in ports)), most=9)


def _rates(ports: Iterable[Port]) -> str:
    return listing([f"{port.label} at {port.rate_gbits_s:g} Gb/s" for port in ports if port.rate_gbits_s], most=9)
