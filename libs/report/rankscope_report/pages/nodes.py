"""The pages of the fleet and of one node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from rankscope_catalog.recurrence import RECENT, REPEAT_FAILURES
from rankscope_report.pages.queries import with_query
from rankscope_report.pages.rendering import render
from rankscope_report.pages.site import Site
from rankscope_schemas.node_history import Node, NodeDetail, NodeState
from rankscope_schemas.runs import Run

_LONGEST_NAME = 253
_SHARED = {
    "TONES": {"held": "bad", "degraded": "warn", "healthy": "good", "unknown": "unknown"},
    "NEEDS": {"time": "passes with time", "reset": "needs a reset", "repair": "needs a repair"},
    "RECENT_DAYS": RECENT.days,
    "REPEAT_FAILURES": REPEAT_FAILURES,
    "with_query": with_query,
}


class FleetQuery(BaseModel):
    """Which nodes the fleet's table lists. A form sends what is not chosen as an empty value."""

    name: str = Field(default="", max_length=_LONGEST_NAME)
    state: NodeState | Literal[""] = ""
    only: Literal["repeat_offenders", "not_held", ""] = ""
    cursor: str = Field(default="", max_length=_LONGEST_NAME)


@dataclass(frozen=True)
class Some:
    """The first few of `count` nodes."""

    nodes: Sequence[Node]
    count: int


@dataclass(frozen=True)
class FleetView:
    counts: Mapping[NodeState, int]
    is_scraped: bool  # a collector has named a node
    held: Some
    not_held: Some  # a scrape or the guardian finds fault with them
    offenders: Some
    listed: Some
    passed: int  # how many that fit the query are on earlier pages
    previous: str  # the cursor of the page before


def nodes_page(fleet: FleetView, query: FleetQuery, site: Site) -> str:
    return render("nodes.html", site, fleet=fleet, query=query, **_SHARED)


def node_page(node: NodeDetail, runs: Mapping[str, Run], site: Site) -> str:
    """`runs` are those that the node's record names, by id."""
    return render("node.html", site, node=node, runs=runs, **_SHARED)
