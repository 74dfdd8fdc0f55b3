"""Diagnosing a run again."""

from fastapi import APIRouter, Request, Response

from rankscope_api.routes import IdempotencyKey, NamedRun, Service
from rankscope_api.routes.runs import RunWithReport
from rankscope_api.routes.waiting import DONE, Wait, admission_of, outcome, place_to_wait
from rankscope_schemas.runs import Run

router = APIRouter(prefix="/api/runs", tags=["runs"], responses=DONE)


@router.post("/{id}/diagnoses", status_code=202)
async def diagnose_again(
    run: NamedRun,
    request: Request,
    response: Response,
    service: Service,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> RunWithReport | Run:
    """Reads and diagnoses the run's uploads again, with today's readers and rules. The run gets a new revision."""
    async with place_to_wait(request, wait):
        async with admission_of(request).work(request):
            await service.rediagnose(run.id, idempotency_key)
        return await outcome(run.id, wait, service, request, response)
