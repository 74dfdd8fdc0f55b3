"""A node's state and record, as `/api/nodes` gives them. Keys may be added, and never renamed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from rankscope_schemas.causes import Cause
from rankscope_schemas.nodes import Fault, Gpu, Scheduler
from rankscope_schemas.report import Device, Model

NodeState = Literal["healthy", "degraded", "held", "unknown"]


class Blame(Model):
    """One run's verdict against one node."""

    run_id: str
    node: str
    at: datetime = Field(description="When it failed, by the job's logs; or else when the run was submitted.")
    dated: bool = Field(description="`at` is from the logs.")
    cause: Cause | None = Field(description="Null where an operator named the node and no cause.")
    summary: str
    devices: list[Device] = Field(default=[])
    job_id: str | None = None
    fingerprint: str | None = Field(default=None, description="A hash of the first line of evidence.")
    by_operator: bool = False


class NodeGpu(Gpu):
    scraped: bool = Field(default=True, description="False for one that only runs name.")
    recent_failures: int = 0


class FailedDevice(Device):
    run_ids: list[str] = Field(description="One for each recent failure, newest first.")


class NodeHold(Model):
    id: str
    scheduler: Scheduler
    dry_run: bool = Field(description="The guardian only reported it, and the node stayed in service.")
    held_at: datetime
    summary: str
    reasons: list[Fault]
    released_at: datetime | None = None
    release_summary: str | None = None


class Node(Model):
    name: str
    aliases: list[str] = Field(description="Its other names, in logs, scrapes or the scheduler.")
    state: NodeState
    reason: str
    observed_at: datetime | None
    simulated: bool = Field(description="Its exporter is a simulated one.")
    faults: list[Fault] = Field(description="At the last scrape that worked.")
    gpus: list[NodeGpu] = Field(description="Those last scraped, and any other that was recently blamed.")
    hold: NodeHold | None = Field(description="The present one, which may be a dry run.")
    runs: int = Field(description="How many real runs it took part in.")
    blamed: int = Field(description="How many of those blame it.")
    last_run_at: datetime | None
    recent_failures: int = Field(description="Separate failures in the 30 days up to its latest run.")
    repeat_offender: bool
    repeat_devices: list[FailedDevice]


class NodeRun(Model):
    run_id: str
    at: datetime


class NodeDetail(Node):
    """Each list is newest first."""

    blames: list[Blame]
    latest_runs: list[NodeRun]
    holds: list[NodeHold]


class NodePage(Model):
    items: list[Node]
    next: str | None = Field(description="The `cursor` for the next page, or null on the last.")
