"""Sending evidence."""

import io
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO

from fastapi import APIRouter, Request, Response

from rankscope_api.forms import receive_upload, upload_schema
from rankscope_api.routes import IdempotencyKey, NamedRun, Service
from rankscope_api.routes.runs import RunWithReport
from rankscope_api.routes.waiting import DONE, Wait, admission_of, outcome, place_to_wait
from rankscope_api.run_ids import submission_ids
from rankscope_api.simulations import receive_simulation, simulation_schema
from rankscope_eventlog.measures import RUN_ID
from rankscope_schemas.events import fresh_id
from rankscope_schemas.runs import Run

router = APIRouter(prefix="/api/runs", tags=["runs"], responses=DONE)
logger = logging.getLogger(__name__)


@router.post("", status_code=202, openapi_extra=upload_schema(described=True, or_json=simulation_schema()))
async def submit_run(
    request: Request, response: Response, service: Service, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> RunWithReport | Run:
    """Starts a run from a job's files, or from a simulation that a JSON body asks for."""
    key = idempotency_key or fresh_id()
    _, run_id = submission_ids(key)
    RUN_ID.set(run_id)
    async with place_to_wait(request, wait):
        async with admission_of(request).work(request) as pending:
            if request.headers.get("content-type", "").lower().startswith("application/json"):
                wanted = await receive_simulation(request)
                async with _storing(request, run_id, key, None, pending):
                    await service.submit(wanted, wanted.simulate, key)
            else:
                async with (
                    receive_upload(request) as (description, pack),
                    _storing(request, run_id, key, pack, pending),
                ):
                    await service.submit(description, pack, key)
        return await outcome(run_id, wait, service, request, response)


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
    key = idempotency_key or fresh_id()
    async with place_to_wait(request, wait):
        async with (
            admission_of(request).work(request) as pending,
            receive_upload(request) as (description, pack),
            _storing(request, run.id, key, pack, pending),
        ):
            await service.add_evidence(run.id, pack, key, description.targets)
        return await outcome(run.id, wait, service, request, response)


@asynccontextmanager
async def _storing(
    request: Request, run_id: str, key: str, pack: IO[bytes] | None, pending: int
) -> AsyncIterator[None]:
    size_bytes = pack.seek(0, io.SEEK_END) if pack else 0
    async with admission_of(request).room.promised(size_bytes, pending):
        request.state.run_id, request.state.idempotency_key = run_id, key  # for the answer, should this be cut short
        yield
    what = f"an upload of {size_bytes:,} bytes" if pack else "a simulation"
    logger.info("accepted %s", what, extra={"stage": "upload", "bytes": size_bytes})
