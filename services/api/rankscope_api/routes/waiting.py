"""The answer to a request that makes a run pending, at once or after `?wait=`."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Annotated, Any

from fastapi import Query, Request, Response

from rankscope_api.admission import Admission
from rankscope_api.problems import Problem
from rankscope_api.routes.runs import RunWithReport, in_full
from rankscope_api.service import ApiService
from rankscope_schemas.runs import Run

DONE: dict[int | str, dict[str, Any]] = {200: {"model": RunWithReport, "description": "Done within `wait`"}}
Wait = Annotated[float, Query(ge=0, le=86_400, description="Seconds to wait for the diagnosis.")]

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.25
_POLLS_PER_S = 100  # of all who wait, or they would take the time that their runs need


def admission_of(request: Request) -> Admission:
    admission: Admission = request.app.state.admission
    return admission


def place_to_wait(request: Request, wait_s: float) -> AbstractAsyncContextManager[None]:
    """Take it first: a request that has been accepted can no longer be refused."""
    return admission_of(request).waits.taken() if wait_s else nullcontext()


async def outcome(
    run_id: str, wait_s: float, service: ApiService, request: Request, response: Response
) -> RunWithReport | Run:
    run = await _when_ended(await service.run(run_id), wait_s, service, request)
    response.headers["Location"] = location = f"/api/runs/{run_id}"
    if not wait_s or run.status == "pending":
        return run
    if run.status == "failed":
        raise Problem(422 if run.bad_input else 500, run.error or "", id=run_id, headers={"Location": location})
    response.status_code = 200
    return await in_full(run, service)


async def _when_ended(run: Run, wait_s: float, service: ApiService, request: Request) -> Run:
    """It polls, since another replica may be the one to see the end."""
    clock, pause_s = asyncio.get_running_loop().time, _FIRST_PAUSE_S
    deadline, waits = clock() + wait_s, admission_of(request).waits
    while run.status == "pending" and clock() < deadline and not service.stopping.is_set():
        if await request.is_disconnected():
            break
        with suppress(TimeoutError):
            async with asyncio.timeout(min(max(pause_s, waits.wanted / _POLLS_PER_S), deadline - clock())):
                await service.stopping.wait()
        pause_s = min(1.2 * pause_s, _LONGEST_PAUSE_S)
        with suppress(OSError):  # the run is accepted, and a short outage changes nothing about that
            run = await service.run(run.id)
    return run
