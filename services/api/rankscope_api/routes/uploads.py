"""Sending evidence."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from rankscope_api.forms import receive_upload, upload_schema
from rankscope_api.problems import Problem
from rankscope_api.routes import IdempotencyKey, NamedRun, Service
from rankscope_api.routes.runs import RunWithReport, in_full
from rankscope_api.service import ApiService
from rankscope_api.simulations import receive_simulation, simulation_schema
from rankscope_schemas.runs import Run

_DONE: dict[int | str, dict[str, Any]] = {200: {"model": RunWithReport, "description": "Done within `wait`"}}
router = APIRouter(prefix="/api/runs", tags=["runs"], responses=_DONE)

Wait = Annotated[float, Query(ge=0, le=86_400, description="Seconds to wait for the diagnosis.")]


@router.post("", status_code=202, openapi_extra=upload_schema(described=True, or_json=simulation_schema()))
async def submit_run(
    request: Request, response: Response, service: Service, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> RunWithReport | Run:
    """Starts a run from a job's files, or from a simulation that a JSON body asks for."""
    if request.headers.get("content-type", "").lower().startswith("application/json"):
        wanted = await receive_simulation(request)
        run_id = await service.submit(wanted, wanted.simulate, idempotency_key)
    else:
        async with receive_upload(request) as (description, pack):
            run_id = await service.submit(description, pack, idempotency_key)
    return await _outcome(run_id, wait, service, response)


@router.post("/{id}/evidence", status_code=202, openapi_extra=upload_schema(described=False))
async def add_evidence(
    run: NamedRun,
    request: Request,
    response: Response,
    service: Service,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> RunWithReport | Run:
    """Adds files to a run, which gets a new revision."""
    async with receive_upload(request) as (description, pack):
        await service.add_evidence(run.id, pack, idempotency_key, description.targets)
    return await _outcome(run.id, wait, service, response)


async def _outcome(run_id: str, wait_s: float, service: ApiService, response: Response) -> RunWithReport | Run:
    run = await service.run(run_id, wait_s)
    response.headers["Location"] = location = f"/api/runs/{run_id}"
    if not wait_s or run.status == "pending":
        return run
    if run.status == "failed":
        raise Problem(422 if run.bad_input else 500, run.error or "", id=run_id, headers={"Location": location})
    response.status_code = 200
    return await in_full(run, service)
