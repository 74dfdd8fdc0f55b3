"""A run on a server, as the list of runs gives it. Keys may be added, and never renamed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Correction, Model, Verdict


class DeadLetter(Model):
    """An event that a service set aside."""

    id: str = Field(description="That of the `run.failed` which says so.")
    run_id: str = Field(description="For an event about a node or a baseline, its key.")
    set_aside_at: datetime
    service: str
    lane: str | None = Field(description="Which of the service's queues; null for its main one.")
    event_id: str
    event_type: str
    reason: str
    retrying: bool = Field(description="A retry was asked for, and has not ended.")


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
    rules_version: str | None = Field(default=None, description="Of the rules that made that report.")
    cause: Cause | None = Field(default=None, description="The verdict's, or the correction's if there is one.")
    job_id: str | None = None
    health_score: int | None = Field(default=None, description="The report's `health.score`.")
    verdict: Verdict | None = None
    correction: Correction | None = None
    dead_letters: list[DeadLetter] = Field(default=[], description="Oldest first. Not every one fails the run.")
