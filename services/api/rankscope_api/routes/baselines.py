"""Baselines and pins, deltas, comparisons and scaling."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

from rankscope_api import baselines
from rankscope_api.problems import Problem
from rankscope_api.routes import NamedRun, Service, named_run
from rankscope_api.service import require_report
from rankscope_catalog.metrics import checked_targets
from rankscope_report.baseline import describe_group, has_pace
from rankscope_report.comparison import MOST_COMPARED, compare
from rankscope_report.outcomes import MOST_GPUS
from rankscope_report.scaling import DEFAULT_TARGET, scale
from rankscope_schemas.history import BaselineHistory, Comparison, RunDeltas
from rankscope_schemas.scaling import Assumption, Scaling
from rankscope_store import history
from rankscope_store.columns import Key

router = APIRouter(prefix="/api", tags=["history"])

HISTORY_LENGTH = 50

Workload = Annotated[str, Path(max_length=Key.longest)]
Gpus = Annotated[int | None, Query(ge=0, le=MOST_GPUS, description="0 for unknown. By default, the latest run's.")]
Simulated = Annotated[
    bool | None, Query(description="Simulated runs, or real ones. By default real, if there are any.")
]


class PinRequest(BaseModel):
    run_id: str = Field(max_length=Key.longest)  # with a bound, pydantic also refuses a lone surrogate


class Comparisons(BaseModel):
    comparisons: list[Comparison]


def ids_in(runs: list[str]) -> list[str]:
    return [run_id for given in runs for run_id in given.split(",") if run_id]


@router.get("/runs/{id}/deltas")
async def get_deltas(run: NamedRun, service: Service) -> RunDeltas:
    """The run against its baseline, and what differs between them."""
    require_report(run)
    async with service.database.reading() as connection:
        return await baselines.deltas_of(connection, run.id)


@router.get("/baselines/{workload:text}")
async def get_baseline(
    workload: Workload,
    service: Service,
    gpus: Gpus = None,
    simulated: Simulated = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="The most runs and pins to list.")] = HISTORY_LENGTH,
) -> BaselineHistory:
    """The present baseline, and the runs and pins that led to it."""
    async with service.database.reading() as connection:
        group = await baselines.choose_group(connection, workload, gpus, simulated)
        return await baselines.baseline_history(connection, group, limit)


@router.put("/baselines/{workload:text}")
async def pin_baseline(
    workload: Workload, pin: PinRequest, service: Service, gpus: Gpus = None, simulated: Simulated = None
) -> BaselineHistory:
    """Makes a run the baseline of the runs that share its workload and GPU count, simulated or real as it is."""
    run = await named_run(pin.run_id, service)
    if run.workload != Key.clean(workload):
        raise Problem(422, f"run {run.id} is of {run.workload or 'no workload'}, not of {workload}")
    require_report(run)
    async with service.database.reading() as connection:
        row = await history.find_row(connection, run.id)
    if not row or not has_pace(row):
        raise Problem(422, f"run {run.id} cannot be a baseline: it has no step time or throughput")
    if gpus not in (None, row.gpus or 0) or simulated not in (None, row.simulated):
        raise Problem(422, f"run {run.id} can only be the baseline of {describe_group(row.group)}")
    await service.pin(row, pinned=True)
    return await get_baseline(workload, service, row.gpus or 0, row.simulated)


@router.delete("/baselines/{workload:text}")
async def unpin_baseline(
    workload: Workload, service: Service, gpus: Gpus = None, simulated: Simulated = None
) -> BaselineHistory:
    """Takes off the pin, so that the baseline is the median of recent healthy runs again."""
    async with service.database.reading() as connection:
        group = await baselines.choose_group(connection, workload, gpus, simulated)
        row = await history.pinned_row(connection, group)
    if not row:
        raise Problem(404, f"no run is pinned for {describe_group(group)}")
    await service.pin(row, pinned=False)
    return await get_baseline(workload, service, group.gpus or 0, group.simulated)


@router.get("/compare")
async def compare_runs(
    runs: Annotated[list[str], Query(description="Two or more ids: repeated, or with commas.")], service: Service
) -> Comparisons:
    """Each later run against the first."""
    ids = ids_in(runs)
    if not 2 <= len(ids) <= MOST_COMPARED:
        raise Problem(422, f"runs: give 2 to {MOST_COMPARED} ids, as in ?runs=A,B")
    first, *others = [(run_id, await service.report(await named_run(run_id, service))) for run_id in ids]
    return Comparisons(comparisons=[compare(*first, *other) for other in others])


@router.get("/scaling/{workload:text}")
async def get_scaling(
    workload: Workload,
    service: Service,
    simulated: Simulated = None,
    target: Annotated[str, Query(description="The least efficiency, as 0.8 or 80%.")] = str(DEFAULT_TARGET),
    assume: Annotated[Assumption | None, Query(description="`weak` or `strong`, for runs with no throughput.")] = None,
) -> Scaling:
    """Throughput and efficiency at each GPU count, and what holds the workload back."""
    try:
        [least] = checked_targets({"scaling_efficiency": target}).values()
    except ValueError as error:
        raise Problem(422, str(error)) from error
    async with service.database.reading() as connection:
        simulated = (await baselines.choose_group(connection, workload, None, simulated)).simulated
        runs = await baselines.runs_at_each_size(connection, workload, simulated)
    return scale(runs, least, assume).model_copy(update={"workload": workload, "simulated": simulated})
