"""What the council's roles and the cause ids mean."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rankscope_catalog.actions import NEXT_ACTIONS
from rankscope_catalog.causes import CAUSES
from rankscope_catalog.roles import ROLES, CouncilRole
from rankscope_schemas.causes import Cause

router = APIRouter(prefix="/api", tags=["catalog"])


class Agents(BaseModel):
    agents: list[CouncilRole]


class CauseEntry(BaseModel):
    id: Cause
    group: str
    title: str
    next_action: str | None = Field(description="Null for `healthy` and `inconclusive`.")


class Causes(BaseModel):
    causes: list[CauseEntry]


@router.get("/agents")
async def get_agents() -> Agents:
    """The council's roles, in the order in which they speak."""
    return Agents(agents=list(ROLES))


@router.get("/causes")
async def get_causes() -> Causes:
    """Every cause that a verdict can name."""
    return Causes(
        causes=[
            CauseEntry(id=cause, group=meaning.group, title=meaning.title, next_action=NEXT_ACTIONS.get(cause))
            for cause, meaning in CAUSES.items()
        ]
    )
