"""The panels of what a run ran on: its nodes, its links, and a collective's transfers."""

from dataclasses import dataclass
from typing import get_args

from rankscope_catalog.metrics import METRICS
from rankscope_report.pages.ring import RingView, name_of, ring_view
from rankscope_report.words import counted
from rankscope_schemas.picture.topology import Collective, Link, NodeState, NodeTile, TopologyPicture
from rankscope_schemas.report import Metrics, Report

# Each with its tone.
_STATES: dict[NodeState, tuple[str, str]] = {
    "degraded": ("bad", "degraded"),
    "suspected": ("warn", "suspected"),
    "high_load": ("busy", "high load"),
    "healthy": ("good", "healthy"),
    "no_data": ("unknown", "no data"),
}
_FOR_NODES = "nvidia-smi -q or DCGM scrapes, ibstat and dmesg, in a folder for each host (or run rankscope collect)"


@dataclass(frozen=True)
class LinkRow:
    name: str
    detail: str
    is_faulty: bool
    nominal: str
    measured: str
    share: float | None


@dataclass(frozen=True)
class TopologyPanels:
    counts: list[tuple[str, str]]  # a tone, and how many nodes are in its state
    tiles: list[tuple[NodeTile, str, str]]  # each with its tone and its state's name
    rest: str
    links: list[LinkRow]
    ring: RingView | None
    unmeasured: list[tuple[str, str]]  # what is not shown, and why


def panels(report: Report, picture: TopologyPicture) -> TopologyPanels:
    states = {state: picture.states[state] for state in get_args(NodeState) if picture.states.get(state)}
    nodes = picture.nodes if set(states) - {"no_data"} else []
    left = {state: count - sum(node.state == state for node in nodes) for state, count in states.items()}
    collective = picture.collective
    unmeasured = [] if nodes else [("Nodes", f"collect {_FOR_NODES}.")]
    if not (collective and collective.ring) and report.job.world_size != 1:
        unmeasured.append(("A collective's transfers", _why_no_ring(collective)))
    links = [*map(_link_row, picture.links), *_bus_row(report.metrics)]
    return TopologyPanels(
        counts=[(_STATES[state][0], f"{count:,} {_STATES[state][1]}") for state, count in states.items() if nodes],
        tiles=[(node, *_STATES[node.state]) for node in nodes],
        rest=", ".join(f"{count:,} {_STATES[state][1]}" for state, count in left.items() if count and nodes),
        # With no rate and no fault, the table would only repeat the job's transport.
        links=links if any(link.nominal or link.measured or link.is_faulty for link in links) else [],
        ring=ring_view(collective) if collective and collective.ring else None,
        unmeasured=[] if report.job.failed else unmeasured,
    )


def _why_no_ring(collective: Collective | None) -> str:
    if not collective:
        return "collect a torch.profiler trace of a collective on all ranks, and rank 0's log with NCCL_DEBUG=INFO."
    if collective.is_tree:
        return f"the {name_of(collective)} ran on a tree, and only rings are drawn."
    return f"the {name_of(collective)} was timed; for its ring, collect rank 0's log with NCCL_DEBUG=INFO."


def _rate(gbytes_s: float | None) -> str:
    return "" if gbytes_s is None else METRICS["link_rate_gbytes_s"].show(round(gbytes_s, 3))


def _link_row(link: Link) -> LinkRow:
    mean, busiest, nominal = link.mean_gbytes_s, link.busiest_gbytes_s, link.nominal_gbytes_s
    stands_out = mean and busiest and busiest > 1.1 * mean
    count = counted(link.count, "GPU" if link.transport == "PCIe" else "port") if link.count else ""
    return LinkRow(
        name=link.transport,
        detail=", ".join(filter(None, [count, link.detail])),
        is_faulty=link.is_faulty,
        nominal=_rate(nominal),
        measured=_rate(mean) + (f" (busiest {_rate(busiest)})" if stands_out else ""),
        share=mean / nominal if mean is not None and nominal else None,
    )


def _bus_row(metrics: Metrics) -> list[LinkRow]:
    if metrics.bus_bandwidth_gbytes_s is None:
        return []
    nominal, measured = _rate(metrics.link_rate_gbytes_s), _rate(metrics.bus_bandwidth_gbytes_s)
    return [LinkRow("Bus bandwidth", "during a transfer", False, nominal, measured, metrics.bus_efficiency)]
