"""What the job ran on: its nodes with their devices, the links between them, and one collective's way over them."""

from typing import Literal

from pydantic import Field

from rankscope_schemas.facts.speed import Operation
from rankscope_schemas.report import Model

# `suspected`: a finding points here, and does not show that the node's hardware harmed the job.
NodeState = Literal["degraded", "suspected", "high_load", "healthy", "no_data"]


class GpuTile(Model):
    """Load and clock are means over the samples, and the temperature is the highest."""

    index: int | None = None
    pci: str | None = None
    load_percent: float | None = None
    temperature_c: float | None = None
    clock_mhz: float | None = None
    is_faulty: bool = False


class NicTile(Model):
    name: str
    state: str | None = None
    rate_gbits_s: float | None = None
    busy_share: float | None = None
    is_spare: bool = False  # the job did not use it
    is_faulty: bool = False


class NodeTile(Model):
    name: str | None
    state: NodeState
    why: str
    is_culprit: bool = False
    gpu_model: str | None = None
    gpus: list[GpuTile]
    nics: list[NicTile]


class Link(Model):
    """Links of one kind. Rates are in 10^9 bytes a second, one way; `mean` and `busiest` are what a link carried."""

    transport: str
    detail: str = ""
    count: int | None = None
    nominal_gbytes_s: float | None = None
    mean_gbytes_s: float | None = None
    busiest_gbytes_s: float | None = None
    is_faulty: bool = False


class RingSeat(Model):
    """`onward` is the link to the next rank, where the evidence shows it."""

    rank: int
    host: str | None = None
    onward: str | None = None
    is_culprit: bool = False


class Collective(Model):
    """A timed collective, and the start of its ring or all of it. `ring` is empty where its order is not known."""

    operation: Operation
    ranks: int
    size_bytes: int
    seconds: float
    calls: int | None = None  # None for a benchmark's row
    is_tree: bool = False
    ring: list[RingSeat]
    order_is_logged: bool = True  # two ranks have only one order


class TopologyPicture(Model):
    """`states` counts all nodes. Of a large job, `nodes` has those that differ and a few of the rest."""

    states: dict[NodeState, int] = Field(default_factory=dict)
    nodes: list[NodeTile] = Field(default_factory=list)
    links: list[Link] = Field(default_factory=list)
    collective: Collective | None = None
