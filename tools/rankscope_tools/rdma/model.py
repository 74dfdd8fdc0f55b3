"""What `rdma env` and `rdma bandwidth` print. The JSON keys are promised."""

from ipaddress import IPv4Address, IPv6Address
from typing import Literal

from pydantic import Field

from rankscope_schemas.report import Model

Status = Literal["ok", "slow", "failed", "error"]


class Port(Model):
    """One port of a device. What sysfs does not say is None."""

    name: str
    port: int = 1
    pci: str | None = None
    netdev: str | None = None
    numa_node: int | None = None
    vendor: str | None = None
    model: str | None = None
    firmware: str | None = None
    link_layer: str | None = None
    state: str | None = None
    rate_gbits_s: float | None = None
    gid_index: int | None = None
    address: IPv4Address | None = None
    ipv6_gid_index: int | None = None
    ipv6_address: IPv6Address | None = None
    left_out: str | None = None
    """Why the variables do not name it."""

    gids_known: bool = Field(False, exclude=True)
    is_virtual: bool = Field(False, exclude=True)
    parent_pci: str | None = Field(None, exclude=True)
    near_cpus: frozenset[int] = Field(frozenset(), exclude=True)

    @property
    def label(self) -> str:
        return f"{self.name}:{self.port}"

    @property
    def is_active(self) -> bool:
        return self.state == "ACTIVE"

    @property
    def is_roce(self) -> bool:
        return self.link_layer == "Ethernet" and self.vendor != "efa"

    def gid_for(self, ipv6: bool) -> int | None:
        return self.ipv6_gid_index if ipv6 else self.gid_index


class Environment(Model):
    devices: list[Port]
    env: dict[str, str]
    docker: str
    warnings: list[str]
    notes: list[str]


class Link(Model):
    """A port of the client, tested against a port of the server."""

    client_port: str
    server_port: str
    status: Status
    reason: str | None = None
    address: str | None = None
    gbits_s: float | None = None
    rate_gbits_s: float | None = None


class Bandwidth(Model):
    status: Status
    client: str
    server: str
    links: list[Link]
    notes: list[str]
