"""What is known of a node: its GPUs, and what is wrong with it. Keys may be added, and never renamed."""

import hashlib
from typing import Literal

from pydantic import AwareDatetime, Field

from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Evidence, Model

Scheduler = Literal["kubernetes", "slurm"]


def node_key(name: str) -> str:
    """Safe in a NATS subject whatever the name holds, and never a run's id."""
    return f"node-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:32]}"


class Fault(Model):
    """One reason to keep work off a node."""

    kind: Literal["gpu_error", "heat", "slowdown", "verdict", "straggler"]
    summary: str
    since: AwareDatetime
    needs: Literal["time", "reset", "repair"] = Field(description="What it takes for the fault to be over.")
    cause: Cause | None = None
    gpu: int | None = None
    xid: int | None = None
    run_id: str | None = Field(default=None, description="The run whose verdict it is.")
    simulated: bool = Field(default=False, description="It comes from a drill or a simulated exporter.")
    evidence: list[Evidence] = Field(default=[])


class Gpu(Model):
    """A GPU at its last scrape. What the exporter does not give is null."""

    index: int | None
    uuid: str | None = None
    model: str | None = None
    pci: str | None = None
    temperature_c: float | None = None
    utilisation: float | None = Field(default=None, description="A fraction of 1.")
    power_w: float | None = None
    sm_clock_mhz: float | None = None
    last_xid: int | None = Field(default=None, description="The exporter keeps it after the GPU has recovered.")
