"""What each end has to offer, and which of its ports meets which of the other's."""

import fcntl
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address
from pathlib import Path

from rankscope_report.words import listing
from rankscope_schemas.report import Model
from rankscope_tools.errors import ToolError
from rankscope_tools.rdma import perftest
from rankscope_tools.rdma.fabric import choose_fabric, is_listable
from rankscope_tools.rdma.model import Port
from rankscope_tools.rdma.sysfs import read_ports

_SIOCGIFADDR = 0x8915
_EFA = (
    "EFA has no reliable connections (RC), which this test needs, so nothing was measured; "
    "use nccl-tests, or libfabric's fi_pingpong -p efa"
)


class End(Model):
    host: str
    ports: list[Port]
    wanted: list[str]
    """The labels of the ports to test."""
    by_request: bool = False
    connects_over_ipv6: bool = False
    problem: str | None = None
    """Why this end cannot take part."""

    def find(self, label: str) -> Port | None:
        return next((port for port in self.ports if port.label == label), None)


def describe_end(sysfs: Path, devices: Sequence[str]) -> End:
    try:
        return _ready_end(sysfs, devices)
    except ToolError as error:
        return End(host=socket.gethostname(), ports=[], wanted=[], problem=str(error))


def _ready_end(sysfs: Path, devices: Sequence[str]) -> End:
    fabric = choose_fabric(read_ports(sysfs))
    if not fabric.ports:
        raise ToolError(f"no RDMA devices in {sysfs}")
    requested: list[Port] = []
    for device in devices:
        if not (matches := [port for port in fabric.ports if device in (port.name, port.label)]):
            raise ToolError(f"no RDMA device {device}; there are {listing([p.label for p in fabric.ports], most=16)}")
        requested += matches
    # With every port down there is still a verdict to give.
    wanted = requested or fabric.chosen or fabric.ports
    if any(port.vendor == "efa" for port in wanted):
        raise ToolError(_EFA)
    return End(
        host=socket.gethostname(),
        ports=[_with_ipoib_address(port) for port in fabric.ports],
        wanted=list(dict.fromkeys(port.label for port in wanted)),
        by_request=bool(devices),
        connects_over_ipv6=perftest.connects_over_ipv6(),
    )


def pair_ports(client: End, server: End) -> list[tuple[str, str]]:
    """Like nodes name a rail alike. A port that only one end wants is tested too, as the likeliest fault."""
    if client.by_request != server.by_request:
        return [(label, label) for label in (client if client.by_request else server).wanted]
    wanted = list(dict.fromkeys([*client.wanted, *server.wanted]))
    is_any_down = any(port.label in wanted and not port.is_active for port in [*client.ports, *server.ports])
    if not client.by_request and (is_any_down or set(client.wanted) & set(server.wanted)):
        return [(label, label) for label in wanted]
    if len(client.wanted) != len(server.wanted):
        raise ToolError(
            f"cannot tell which of {listing(client.wanted)} on {client.host} meets which of "
            f"{listing(server.wanted)} on {server.host}; give each end as many --device options"
        )
    return list(zip(client.wanted, server.wanted, strict=True))


def _with_ipoib_address(port: Port) -> Port:
    """An InfiniBand GID holds no IP address, so the kernel is asked for the interface's."""
    if port.link_layer != "InfiniBand" or not port.netdev or not is_listable(port.netdev):
        return port
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
            ifreq = fcntl.ioctl(any_socket, _SIOCGIFADDR, port.netdev.encode()[:15].ljust(40, b"\0"))
    except OSError:
        return port
    return port.model_copy(update={"address": IPv4Address(ifreq[20:24])})
