"""A run on a server, as the list of runs gives it. Keys may be added, and never renamed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Correction, Model, Verdict


class Run(Model):
    id: str
    name: str | None
    workload: str | None
    labels: dict[str, str]
    submitted_at: datetime
    simulated: bool = Field(default=False, description="The simulator wrote its evidence.")
    status: Literal["pending", "done", "failed"]
    error: str | None = Field(default=None, description="Why the run failed.")
    bad_input: bool = Field(default=False, exclude=True)
    revision: int = Field(default=0, description="Of the report that is shown; 0 until there is one.")
    cause: Cause | None = Field(default=None, description="The verdict's, or the correction's if there is one.")
    job_id: str | None = None
    health_score: int | None = Field(default=None, description="The report's `health.score`.")
    verdict: Verdict | None = None
    correction: Correction | None = None
