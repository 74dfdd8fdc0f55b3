"""Facts about a host's network ports. `device` is an RDMA device's name, or an interface's where `rdma` is False."""

from typing import Literal

from rankscope_schemas.facts.base import Fact, Place
from rankscope_schemas.facts.record import record

PortState = Literal["active", "initializing", "down"]  # `initializing`: it has a link, but no subnet manager set it up
LinkLayer = Literal["infiniband", "ethernet"]
Counted = Literal["symbol_errors", "link_downs"]


@record(kw_only=True)
class PortFact(Fact):
    device: str
    number: int = 1
    rdma: bool = True


@record(kw_only=True)
class Port(PortFact):
    """What one tool says of a port. sysfs and exporters give each part in a fact of its own."""

    kind: Literal["port"] = "port"
    state: PortState | None = None
    rate_gbits_s: float | None = None  # a port that is down still shows one
    link_layer: LinkLayer | None = None
    lid: int | None = None
    interface: str | None = None
    model: str | None = None


@record(kw_only=True)
class PortCounter(PortFact):
    """One reading of the counter `name`, which holds history from before the job."""

    kind: Literal["port_counter"] = "port_counter"
    counts: Counted
    name: str
    value: int


@record(kw_only=True)
class Gid(PortFact):
    """An entry of a port's GID table: its address in IPv6's short form, its version of RoCE, or both."""

    kind: Literal["gid"] = "gid"
    index: int
    address: str | None = None
    roce_version: int | None = None


@record(kw_only=True)
class ProbeFault:
    """Of one host, or of the link between two. One that is `reachable` is slow."""

    at: Place
    hosts: tuple[str, ...]
    reachable: bool
    ratio: float | None = None  # of its time to a healthy one's
    simulated: bool = False


@record(kw_only=True)
class Probe(Fact):
    """One run of `rankscope probe`. The `sound` hosts kept up with others."""

    kind: Literal["probe"] = "probe"
    nodes: int
    pairwise: bool = False
    sound: tuple[str, ...] = ()
    faults: tuple[ProbeFault, ...] = ()
