"""Joins what runs, scrapes and holds say of each node. Names are joined as they are read, so order cannot matter."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_api.node_views import Known, node_view
from rankscope_catalog.aliases import aliases_of, same_nodes, stem_of
from rankscope_catalog.recurrence import REPEAT_FAILURES, RecentFailures, recent_failures
from rankscope_report.pages.nodes import FleetQuery, FleetView, Some
from rankscope_report.words import listing
from rankscope_schemas.node_history import Node, NodeDetail, NodeHold, NodeState
from rankscope_store import node_records, observations
from rankscope_store.blames import latest_blames
from rankscope_store.columns import Key
from rankscope_store.holds import accounts, holds_of, present_holds
from rankscope_store.tables.api import node_blames
from rankscope_store.tables.guardian import holds

_PAGE, _FEW, _NAMES_PER_QUERY = 100, 5, 1000


class AmbiguousName(LookupError):
    """The message names the nodes that it could stand for."""


async def list_nodes(
    connection: AsyncConnection,
    now: datetime,
    limit: int,
    after: str | None = None,
    state: NodeState | None = None,
    repeat_offender: bool | None = None,
) -> list[Node]:
    """By name. All the fleet's names and states are read, and the rest only until there are `limit` nodes."""
    candidates = [
        known
        for known in await _fleet(connection)
        if (after is None or known.name > after)
        and state in (None, known.state(now))
        and (not repeat_offender or known.most_failures >= REPEAT_FAILURES)
    ]
    nodes: list[Node] = []
    for start in range(0, len(candidates), limit):
        views = await _views(connection, candidates[start : start + limit], now)
        nodes += (node for node in views if repeat_offender in (None, node.repeat_offender))
        if len(nodes) >= limit:
            break
    return nodes[:limit]


async def overview(connection: AsyncConnection, now: datetime, query: FleetQuery) -> FleetView:
    """What the fleet's page shows, from one reading of all names and states."""
    fleet = await _fleet(connection)
    held = [known for known in fleet if known.state(now) == "held"]
    held.sort(key=lambda known: known.hold.held_at if known.hold else now, reverse=True)
    not_held = [known for known in fleet if known.is_at_fault_in_service(now)]
    offenders = await _offenders(connection, fleet)
    chosen = {"": fleet, "not_held": not_held, "repeat_offenders": sorted(offenders, key=lambda known: known.name)}
    wanted = query.name.strip().lower()
    fitting = [
        known
        for known in chosen[query.only]
        if query.state in ("", known.state(now)) and any(wanted in name.lower() for name in known.names)
    ]
    passed = sum(known.name <= query.cursor for known in fitting)

    async def some(nodes: Sequence[Known], start: int = 0, most: int = _FEW) -> Some:
        return Some(await _views(connection, nodes[start : start + most], now), len(nodes))

    return FleetView(
        counts=Counter(known.state(now) for known in fleet),
        is_scraped=any(known.sighting for known in fleet),
        held=await some(held),
        not_held=await some(not_held),
        offenders=await some(offenders),
        listed=await some(fitting, passed, _PAGE),
        passed=passed,
        previous=fitting[passed - _PAGE - 1].name if passed > _PAGE else "",
    )


async def _offenders(connection: AsyncConnection, fleet: Sequence[Known]) -> list[Known]:
    """Those with the most failures first."""
    suspects = [known for known in fleet if known.most_failures >= REPEAT_FAILURES]
    counts: Counter[str] = Counter()
    for start in range(0, len(suspects), _NAMES_PER_QUERY):
        failures = await _failures(connection, suspects[start : start + _NAMES_PER_QUERY])
        counts.update({name: recent.count for name, recent in failures.items()})
    offenders = [known for known in suspects if counts[known.name] >= REPEAT_FAILURES]
    return sorted(offenders, key=lambda known: -counts[known.name])


async def find_node(connection: AsyncConnection, name: str, now: datetime, limit: int) -> NodeDetail | None:
    """By any of its names, or by a shorter or longer one that fits no other node. Raises `AmbiguousName`."""
    name = Key.clean(name)
    alike = await _fleet(connection, stem_of(name))
    meant = aliases_of(name, (alias for known in alike for alias in known.names))
    fitting = [known for known in alike if name in known.names] or [one for one in alike if one.names[0] in meant]
    fitting = fitting or [known for known in alike if known.names[0].lower().startswith(f"{name.lower()}.")]
    if len(fitting) > 1:
        raise AmbiguousName(f"{name} could be {listing([known.name for known in fitting])}")
    if not fitting:
        return None
    [node], names = await _views(connection, fitting, now), fitting[0].names
    past = [NodeHold(**dict(hold)) for alias in names for hold in await holds_of(connection, alias, limit)]
    return NodeDetail(
        **dict(node),
        blames=await latest_blames(connection, node_blames, names, limit),
        latest_runs=await node_records.latest_runs(connection, names, limit),
        holds=sorted(past, key=lambda hold: hold.held_at, reverse=True)[:limit],
    )


async def _fleet(connection: AsyncConnection, stem: str | None = None) -> list[Known]:
    tallies, sightings = await node_records.tallies(connection, stem), await observations.sightings(connection, stem)
    with_holds = await connection.scalars(select(holds.c.node).distinct())
    ever_held = {name for name in with_holds if stem in (None, stem_of(name))}
    held = await present_holds(connection, None if stem is None else ever_held)
    told = {name: text for name, text in (await accounts(connection)).items() if stem in (None, stem_of(name))}
    guarded = ever_held | told.keys()
    fleet = [
        Known(
            # The scheduler's name is the one that an operator's commands take, and a collector's usually is.
            name=min(names, key=lambda name: (name not in guarded, name not in sightings)),
            names=names,
            tallies={name: tallies[name] for name in names if name in tallies},
            sighting=max((sightings[name] for name in names if name in sightings), default=None),
            hold=min((held[name] for name in names if name in held), key=lambda hold: hold.dry_run, default=None),
            account=next((told[name] for name in names if name in told), None),
        )
        for names in same_nodes([*tallies, *sightings, *guarded])
    ]
    return sorted(fleet, key=lambda known: known.name)


async def _views(connection: AsyncConnection, nodes: Sequence[Known], now: datetime) -> list[Node]:
    observed = await observations.observations_of(connection, [one.sighting.node for one in nodes if one.sighting])
    failures, none = await _failures(connection, nodes), RecentFailures(count=0, devices=[])
    return [
        node_view(
            known, observed.get(known.sighting.node) if known.sighting else None, failures.get(known.name, none), now
        )
        for known in nodes
    ]


async def _failures(connection: AsyncConnection, nodes: Sequence[Known]) -> dict[str, RecentFailures]:
    """They are kept summed up for each name, and are worked out anew for a node that runs know by several."""
    failed = [known for known in nodes if known.most_failures]
    name_of = {alias: known.name for known in failed if len(known.tallies) == 1 for alias in known.tallies}
    found = {name_of[alias]: its for alias, its in (await node_records.failures_of(connection, list(name_of))).items()}
    if joined := [known for known in failed if len(known.tallies) > 1]:
        blames = await node_records.recent_blames(connection, [alias for known in joined for alias in known.tallies])
        for known in joined:
            latest = max(tally.last_run_at for tally in known.tallies.values())
            found[known.name] = recent_failures((one for alias in known.tallies for one in blames[alias]), latest)
    return found
