"""Facts: what readers state and rules judge.

They are plain dataclasses, since a large job has 100,000 of them; pydantic checks them where they cross the event log.
Stored events hold them, so a field is never renamed or removed, and a new one has a default.
"""

from dataclasses import dataclass, field

from rankscope_schemas.facts.hangs import Disagreement, FlightRecord, RasReport, Stack, WatchdogStuck
from rankscope_schemas.facts.job import (
    CollectiveTimeout,
    Error,
    Exit,
    GroupProgress,
    Laggards,
    Member,
    Milestone,
    MissingRanks,
    Process,
    Ring,
    Setting,
    Steps,
    Timer,
    Transport,
)
from rankscope_schemas.facts.kubernetes import ClusterEvent, PodStatus
from rankscope_schemas.facts.layout import Cabling, CpuBinding, GpuTopology
from rankscope_schemas.facts.load import LoadSeries
from rankscope_schemas.facts.network import Gid, Port, PortCounter, Probe
from rankscope_schemas.facts.node import (
    AccessControl,
    Boot,
    FabricService,
    GpuFault,
    GpuProcess,
    GpuSeen,
    GpuSeries,
    NodeEvent,
    Xid,
)
from rankscope_schemas.facts.slurm import SlurmNode, SlurmRecord
from rankscope_schemas.facts.speed import Benchmark, Collectives, KernelTotals, Profile
from rankscope_schemas.report import Input

# Told apart in JSON by `kind`.
AnyFact = (
    AccessControl
    | Benchmark
    | Boot
    | Cabling
    | ClusterEvent
    | Collectives
    | CollectiveTimeout
    | CpuBinding
    | Disagreement
    | Error
    | Exit
    | FabricService
    | GpuFault
    | GpuProcess
    | FlightRecord
    | Gid
    | GpuSeen
    | GpuSeries
    | GpuTopology
    | GroupProgress
    | KernelTotals
    | Laggards
    | LoadSeries
    | Member
    | Milestone
    | MissingRanks
    | NodeEvent
    | PodStatus
    | Port
    | PortCounter
    | Probe
    | Process
    | Profile
    | RasReport
    | Ring
    | Setting
    | SlurmNode
    | SlurmRecord
    | Stack
    | Steps
    | Timer
    | Transport
    | WatchdogStuck
    | Xid
)


@dataclass(slots=True)
class Observations:
    """All that was read from some files. The order of either list does not change the diagnosis."""

    facts: list[AnyFact] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
