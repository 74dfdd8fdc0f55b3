"""Facts from profilers and benchmarks. Bandwidths are in 10^9 bytes a second."""

from typing import Literal

from rankscope_schemas.facts.base import Fact
from rankscope_schemas.facts.node import GpuId
from rankscope_schemas.facts.record import record

Operation = Literal[
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "all_to_all",
    "broadcast",
    "reduce",
    "scatter",
    "gather",
    "send_recv",
    "barrier",
]


@record(kw_only=True)
class StepSplit:
    """One step on one rank. The four parts do not overlap, and the rest of `seconds` is unexplained idle time."""

    step: int | None
    seconds: float
    compute_s: float
    exposed_s: float  # in a collective, or waiting for one, with no compute beside it
    loader_s: float  # waiting for a batch, with the device idle
    storage_s: float  # saving a checkpoint or reading files, with the device idle


@record()
class ProcessGroup:
    name: str
    description: str  # such as TENSOR_MODEL_PARALLEL_GROUP or mesh_pp
    ranks: tuple[int, ...]  # global; empty where the trace leaves them out


@record(kw_only=True)
class Profile(Fact):
    """One rank's profiler trace. One that marks no steps has a single split, of its whole span, with no `step`."""

    kind: Literal["profile"] = "profile"
    world_size: int | None = None
    on_gpu: bool
    steps: tuple[StepSplit, ...]
    operations: int = 0  # compute kernels or operators in the median step: equal on ranks that do the same work
    groups: tuple[ProcessGroup, ...] = ()  # those that this rank is in


@record(kw_only=True)
class Collectives(Fact):
    """The `count` calls of one operation, of sizes within one power of two, in one group on one rank.

    Each time includes the wait for the group's slowest rank.
    """

    kind: Literal["collectives"] = "collectives"
    operation: Operation
    group: str | None = None  # the same on all its members
    group_rank: int | None = None
    ranks: int | None = None
    nodes: int | None = None
    size_bytes: int | None = None  # the mean, as nccl-tests counts: the whole buffer, and not one rank's share
    times_s: tuple[float, ...]  # an even sample
    total_s: float
    on_tree: bool = False  # some ran NCCL's tree algorithm, by their kernel's name


@record(kw_only=True)
class KernelTotals(Fact):
    """A profiler's sum over all kernels, which does not show what overlapped or how long the GPU was idle."""

    kind: Literal["kernel_totals"] = "kernel_totals"
    collective_share: float  # of all kernel time; `at` is the largest collective's row
    collective_calls: int
    collective_s: float


@record()
class Seat:
    """Where one rank of a benchmark ran. Old nccl-tests give only the PCI `bus`, in two hex digits."""

    host: str
    gpu: GpuId
    bus: str | None = None
    model: str | None = None


@record()
class Measurement:
    size_bytes: int | None
    seconds: float | None
    gbytes_s: float | None  # bus bandwidth, for a collective


@record(kw_only=True)
class Benchmark(Fact):
    """One run of a bandwidth or latency test. `at` is its fastest row."""

    kind: Literal["benchmark"] = "benchmark"
    tool: Literal["nccl-tests", "perftest", "iperf3"]
    operation: Operation | None = None
    seats: tuple[Seat, ...] = ()  # by rank
    nic: str | None = None
    both_ways: bool = False  # each bandwidth is the sum of two directions
    rows: tuple[Measurement, ...]  # by rising size
    retransmits: int | None = None
