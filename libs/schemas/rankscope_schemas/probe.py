"""What `rankscope probe run` prints, and what it writes on a Kubernetes Node. Keys may be added, and never renamed."""

from typing import Literal

from pydantic import AwareDatetime

from rankscope_schemas.report import Model

STRAGGLER_ANNOTATION = "rankscope.io/straggler"

NodeStatus = Literal["ok", "straggler", "unreachable"]


class ProbedNode(Model):
    """`time_s` is the median time of the payload there and back, and `reference_s` a healthy one's beside it."""

    name: str
    address: str
    status: NodeStatus
    compared: bool  # if not, one that is `ok` answers, and nothing is known of its speed
    simulated: bool
    time_s: float | None
    reference_s: float | None
    summary: str


class ProbedLink(Model):
    """A fault between two nodes, for which neither is blamed."""

    ends: tuple[str, str]
    status: Literal["slow", "unreachable"]
    simulated: bool
    time_s: float | None
    reference_s: float | None
    summary: str


class ProbeResult(Model):
    format: Literal["rankscope-probe/1"] = "rankscope-probe/1"  # first, also in sorted keys: readers start at it
    measured_at: AwareDatetime
    mode: Literal["direct", "pairwise"]
    payload_bytes: int
    iterations: int
    simulated_fault: str | None = None
    nodes: list[ProbedNode]
    links: list[ProbedLink]
    links_tested: int
    notes: list[str]

    @property
    def is_clean(self) -> bool:
        return not self.links and all(node.status == "ok" for node in self.nodes)


class StragglerAnnotation(Model):
    """The value of STRAGGLER_ANNOTATION. The guardian acts on a drill's too, and marks that hold as `simulated`."""

    version: Literal[1] = 1
    measured_at: AwareDatetime
    simulated: bool
    summary: str
    time_s: float | None
    reference_s: float | None
