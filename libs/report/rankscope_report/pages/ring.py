"""A collective on its ring: where each rank is drawn, and which parts were recorded. `static/topology.js` plays it."""

from dataclasses import dataclass
from math import atan2, cos, degrees, sin, tau

from rankscope_report.words import brief_time, counted, size_of
from rankscope_schemas.picture.topology import Collective, RingSeat

Point = tuple[float, float]

_RADIUS, _CHUNKS_OUT = 132, 24  # in a box of 360, whose middle is the origin
_GAP_SEATS = 3  # left empty for the ranks that are not drawn
_ARROW_CLEARANCE = 2


@dataclass(frozen=True)
class Hop:
    """From one seat to the next: the arrow's two ends, its heading in degrees, and the way of its chunk's number."""

    place: int
    sender: RingSeat
    receiver: RingSeat
    start: Point
    end: Point
    heading: float
    chunk_from: Point
    chunk_at: Point

    @property
    def leaves_node(self) -> bool:
        return self.sender.onward is not None and self.sender.host != self.receiver.host

    @property
    def link(self) -> str:
        return self.sender.onward or "link not known"


@dataclass(frozen=True)
class RingView:
    title: str
    reducing_steps: int
    steps: int
    ranks: int
    seat_radius: int
    seats: list[tuple[RingSeat, Point]]
    hops: list[Hop]
    recorded: str
    derived: str

    def links(self, *, between_nodes: bool) -> str:
        return ", or ".join(sorted({hop.link for hop in self.hops if hop.leaves_node == between_nodes}))


def name_of(collective: Collective) -> str:
    operation = collective.operation.replace("_", "-")
    return f"{operation} of {size_of(collective.size_bytes)} on {counted(collective.ranks, 'rank')}"


def ring_view(collective: Collective) -> RingView:
    ring, ranks = collective.ring, collective.ranks
    is_whole = len(ring) == ranks
    slots = len(ring) + (0 if is_whole else _GAP_SEATS)
    radius = min(18, int(0.24 * tau * _RADIUS / slots) + 2)

    def at(place: float, distance: float = _RADIUS) -> Point:
        angle = tau * place / slots
        return round(distance * sin(angle), 1), round(-distance * cos(angle), 1)

    def hop(place: int) -> Hop:
        (x, y), (to_x, to_y) = at(place), at(place + 1)
        heading = atan2(to_y - y, to_x - x)
        if slots == 2:  # there and back, side by side
            x = to_x = 8 - 16 * place
        dx, dy = (radius + _ARROW_CLEARANCE) * cos(heading), (radius + _ARROW_CLEARANCE) * sin(heading)
        start, end = (round(x + dx, 1), round(y + dy, 1)), (round(to_x - dx, 1), round(to_y - dy, 1))
        chunk_at = at(place + 0.5, _RADIUS * cos(tau / slots / 2) + _CHUNKS_OUT)
        following = ring[(place + 1) % len(ring)]
        return Hop(place, ring[place], following, start, end, round(degrees(heading), 1), at(place), chunk_at)

    reducing = 0 if collective.operation == "all_gather" else ranks - 1
    return RingView(
        title=name_of(collective),
        reducing_steps=reducing,
        steps=reducing + (0 if collective.operation == "reduce_scatter" else ranks - 1),
        ranks=ranks,
        seat_radius=radius,
        seats=[(seat, at(place)) for place, seat in enumerate(ring)],
        hops=[hop(place) for place in range(len(ring) - (not is_whole))],
        recorded=_recorded(collective),
        derived=_derived(collective),
    )


def _recorded(collective: Collective) -> str:
    time = brief_time(collective.seconds)
    whose = "in the benchmark"
    if collective.calls:
        whose = f"as the median of {counted(collective.calls, 'call')} on the rank that waits least"
    text = f"The size, and the time: {time}, {whose}."
    if collective.order_is_logged:
        part = "The order" if len(collective.ring) == collective.ranks else f"The first {len(collective.ring)} ranks"
        text += f" {part} of NCCL's first ring."
    if any(seat.onward for seat in collective.ring):
        text += " The ranks' hosts."
    return text


def _derived(collective: Collective) -> str:
    share = size_of(max(1, collective.size_bytes // collective.ranks))
    links = "A link is named from the node's layout, or from the network that NCCL used. "
    return (
        f"The steps and their chunks of {share} follow from the ring algorithm, and none was timed. "
        f"{links if any(seat.onward for seat in collective.ring) else ''}"
        "NCCL spreads the data over several rings, and may choose another algorithm without saying so."
    )
