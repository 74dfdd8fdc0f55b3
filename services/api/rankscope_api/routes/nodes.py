"""Node history."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query

from rankscope_api import fleet
from rankscope_api.problems import Problem
from rankscope_api.routes import Service
from rankscope_schemas.node_history import NodeDetail, NodePage, NodeState

router = APIRouter(prefix="/api/nodes", tags=["nodes"])

_LONGEST_NAME = 253


@router.get("")
async def get_nodes(
    service: Service,
    state: NodeState | None = None,
    repeat_offender: bool | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[str | None, Query(max_length=_LONGEST_NAME)] = None,
) -> NodePage:
    """The nodes that a run, a scrape or a hold has named, by name."""
    async with service.database.reading() as connection:
        nodes = await fleet.list_nodes(connection, datetime.now(UTC), limit + 1, cursor, state, repeat_offender)
    return NodePage(items=nodes[:limit], next=nodes[limit - 1].name if len(nodes) > limit else None)


@router.get("/{name:text}")
async def get_node(
    name: str,
    service: Service,
    limit: Annotated[int, Query(ge=1, le=1000, description="The most blames, runs and holds to list.")] = 20,
) -> NodeDetail:
    """A node, with the runs that blame it, its latest runs, and its present and past holds."""
    if len(name) > _LONGEST_NAME:
        raise Problem(404, f"there is no such node: a name has at most {_LONGEST_NAME} characters")
    try:
        async with service.database.reading() as connection:
            node = await fleet.find_node(connection, name, datetime.now(UTC), limit)
    except fleet.AmbiguousName as error:
        raise Problem(409, str(error)) from error
    if not node:
        raise Problem(404, f"there is no node {name}")
    return node
