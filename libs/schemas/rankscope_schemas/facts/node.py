"""Facts about a host: its kernel log and its GPUs. `origin.host` is set only where the text names the host."""

from enum import StrEnum, auto
from typing import Literal

from rankscope_schemas.facts.base import Fact, Place
from rankscope_schemas.facts.record import record
from rankscope_schemas.facts.signs import Sign


@record()
class GpuId:
    index: int | None = None  # as nvidia-smi counts
    pci: str | None = None  # always `dddd:bb:dd`, in lower case
    uuid: str | None = None


@record(kw_only=True)
class Xid(Fact):
    """An error report of the NVIDIA driver; with `switch`, an SXid. `fatal` is set where the line says so."""

    kind: Literal["xid"] = "xid"
    code: int
    gpu: GpuId
    switch: bool = False
    fatal: bool | None = None
    caused_by: int | None = None
    pid: int | None = None
    process: str | None = None


@record(kw_only=True)
class NodeEvent(Fact):
    """Any other message of the kernel or a daemon. `pid` and `process` name the process it is about."""

    kind: Literal["node_event"] = "node_event"
    sign: Sign
    pci: str | None = None
    nic: str | None = None
    pid: int | None = None
    process: str | None = None


@record(kw_only=True)
class Boot(Fact):
    """The host started at `at.time`."""

    kind: Literal["boot"] = "boot"


@record(kw_only=True)
class GpuSeen(Fact):
    """A line that ties together a GPU's names, and in `origin.pod` the pod that holds it."""

    kind: Literal["gpu_seen"] = "gpu_seen"
    gpu: GpuId
    model: str | None = None


class Gauge(StrEnum):
    UTILISATION_PERCENT = auto()  # counts a collective that only waits, too
    SM_ACTIVE_PERCENT = auto()
    TENSOR_ACTIVE_PERCENT = auto()
    PCIE_SENT_BYTES_S = auto()
    PCIE_RECEIVED_BYTES_S = auto()
    NVLINK_SENT_BYTES_S = auto()
    TEMPERATURE_C = auto()
    SM_CLOCK_MHZ = auto()
    MAX_SM_CLOCK_MHZ = auto()
    POWER_W = auto()
    POWER_LIMIT_W = auto()
    DEFAULT_POWER_LIMIT_W = auto()
    MEMORY_USED_MIB = auto()
    LAST_XID = auto()

    # Clock event reasons: 1 while active, so that the mean is the share of samples
    SW_POWER_CAP = auto()
    HW_SLOWDOWN = auto()
    SW_THERMAL_SLOWDOWN = auto()
    HW_THERMAL_SLOWDOWN = auto()
    POWER_BRAKE = auto()

    # Counters, which hold history from before the job
    PCIE_REPLAYS = auto()
    ECC_UNCORRECTABLE_VOLATILE = auto()
    ECC_UNCORRECTABLE_LIFETIME = auto()
    NVLINK_ERRORS = auto()

    NVLINKS_UP = auto()
    NVLINKS_DOWN = auto()
    ROW_REMAP_FAILED = auto()
    PCIE_WIDTH = auto()
    MAX_PCIE_WIDTH = auto()
    PCIE_GENERATION = auto()
    MAX_PCIE_GENERATION = auto()


@record(kw_only=True)
class GpuSeries(Fact):
    """The `count` samples of one gauge of one GPU in one file, from `at` to `last`.

    `high_at` and `low_at` quote the extremes, and are None where that is `at`.
    """

    kind: Literal["gpu_series"] = "gpu_series"
    gpu: GpuId
    gauge: Gauge
    first: float
    latest: float
    low: float
    high: float
    mean: float
    high_at: Place | None = None
    low_at: Place | None = None


@record(kw_only=True)
class GpuProcess(Fact):
    """A process that held a GPU when a tool listed them."""

    kind: Literal["gpu_process"] = "gpu_process"
    gpu: GpuId
    pid: int


class GpuProblem(StrEnum):
    LOST = auto()
    MEMORY = auto()
    NVLINK = auto()
    NOT_IN_FABRIC = auto()
    PCIE = auto()
    HEAT = auto()


@record(kw_only=True)
class GpuFault(Fact):
    """A tool found a GPU in a bad state. `at` is when it looked, not when the state began."""

    kind: Literal["gpu_fault"] = "gpu_fault"
    gpu: GpuId
    problem: GpuProblem


class FabricState(StrEnum):
    STARTED = auto()
    STOPPED = auto()
    FAILED = auto()  # as systemd saw it, with no reason
    REFUSED = auto()  # the service said why it cannot run
    NO_SWITCH = auto()  # it found nothing to manage
    STALE = auto()  # it runs, but does not know a GPU


@record(kw_only=True)
class FabricService(Fact):
    """A change in the state of Fabric Manager or, with `imex`, of the daemon that shares GPU memory between hosts."""

    kind: Literal["fabric_service"] = "fabric_service"
    state: FabricState
    imex: bool = False


@record(kw_only=True)
class AccessControl(Fact):
    """Whether ACS on a PCI bridge sends peer-to-peer traffic through the CPU. `above_gpu` is None in an excerpt."""

    kind: Literal["access_control"] = "access_control"
    redirects: bool
    above_gpu: bool | None = None
