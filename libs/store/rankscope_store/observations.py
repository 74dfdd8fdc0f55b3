"""What the collectors last said of each node."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from pydantic_core import from_json
from sqlalchemy import delete, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from rankscope_catalog.aliases import stem_of
from rankscope_schemas.events import NodeObserved
from rankscope_schemas.node_history import NodeState
from rankscope_store.tables.api import node_observations


class Sighting(NamedTuple):
    """An observation without its faults and GPUs, so that a whole fleet's are quick to read."""

    observed_at: datetime
    sequence: int
    valid_until: datetime
    state: NodeState
    node: str


_SIGHTINGS = select(*node_observations.c[Sighting._fields])


async def keep_latest(connection: AsyncConnection, observed: NodeObserved, sequence: int) -> None:
    """Call under the node's lock."""
    of_node = node_observations.c.node == observed.node
    known = (await connection.execute(_SIGHTINGS.where(of_node))).first()
    if known and (known.observed_at, known.sequence) >= (observed.observed_at, sequence):
        return
    row = observed.model_dump(include={"node", "observed_at", "valid_until", "state"})
    row |= {"stem": stem_of(observed.node), "sequence": sequence, "observation": from_json(observed.model_dump_json())}
    await connection.execute(delete(node_observations).where(of_node))
    await connection.execute(insert(node_observations), row)


async def sightings(connection: AsyncConnection, stem: str | None = None) -> dict[str, Sighting]:
    """Of every name, or of those with the stem."""
    rows = await connection.execute(_SIGHTINGS if stem is None else _SIGHTINGS.where(node_observations.c.stem == stem))
    return {sighting.node: sighting for sighting in map(Sighting._make, rows.all())}


async def observations_of(connection: AsyncConnection, names: Collection[str]) -> dict[str, NodeObserved]:
    query = select(*node_observations.c["node", "observation"]).where(node_observations.c.node.in_(names))
    return {node: NodeObserved.model_validate(observation) for node, observation in await connection.execute(query)}
