"""Overruling a verdict."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from rankscope_api.routes import IdempotencyKey, NamedRun, Service
from rankscope_api.routes.runs import RunWithReport, in_full
from rankscope_api.service import require_report
from rankscope_catalog.names import is_host_name
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import VerdictCorrected
from rankscope_schemas.runs import Run

router = APIRouter(prefix="/api/runs", tags=["runs"])

_Name = Annotated[str, StringConstraints(min_length=1, max_length=253)]
_Index = Annotated[int, Field(ge=0, lt=2**31)]


class NamedCulprit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rank: _Index | None = None
    host: _Name | None = None
    gpu: _Index | None = None
    nic: _Name | None = None
    pod: _Name | None = None
    pci: _Name | None = None

    @field_validator("host")
    @classmethod
    def _is_a_host(cls, host: str | None) -> str | None:
        if host and not is_host_name(host):
            raise ValueError("this is not the name of one host")
        return host


class CorrectionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `culprits` would clear the blame that it was to move

    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
    cause: Cause | None = Field(default=None, description="The true cause, if it is known.")
    culprits: list[NamedCulprit] = Field(default=[], max_length=256, description="With none, no node is blamed.")
    by: _Name | None = None


@router.post("/{id}/correction")
async def correct_verdict(
    run: NamedRun, body: CorrectionRequest, service: Service, idempotency_key: IdempotencyKey = None
) -> RunWithReport | Run:
    """Overrules the run's verdict, in this and every later revision. The latest correction counts."""
    require_report(run)
    await service.correct(VerdictCorrected(run_id=run.id, **body.model_dump()), idempotency_key)
    return await in_full(await service.run(run.id), service)
