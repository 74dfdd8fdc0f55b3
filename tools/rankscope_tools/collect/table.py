"""What is gathered on each host."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from rankscope_tools.collect import proc_tables


class When(Enum):
    ONCE = auto()
    TWICE = auto()  # before and after the command, in one file, so that a counter's rise shows
    LOG = auto()  # twice too, and of the second reading only the new lines are kept
    SAMPLED = auto()
    ON_REQUEST = auto()  # after all else, since it loads the host


@dataclass(frozen=True, slots=True)
class Item:
    """`commands` are tried in turn until one works. They are split at spaces, and no shell sees them.

    A word with `*` stands for the paths that match. A command with `{interface}` runs for each physical one.
    """

    name: str
    when: When
    file: str
    commands: tuple[str, ...]
    limit_s: float = 20  # nvidia-smi can take half of this to wake eight GPUs
    headed: bool = False  # with the date and the command above the output, which has neither
    reads_all_processes: bool = False
    from_proc: Callable[[], Iterator[str]] | None = None  # stands in where the program is missing


# Drivers before 535 know only `clocks_throttle_reasons`, and later ones still take it.
_GPU_FIELDS = (
    "timestamp,index,pci.bus_id,utilization.gpu,memory.used,temperature.gpu,power.draw,enforced.power.limit,"
    "power.default_limit,clocks.sm,clocks.max.sm,clocks_throttle_reasons.active,pcie.link.gen.current,"
    "pcie.link.gen.max,pcie.link.width.current,pcie.link.width.max,ecc.errors.uncorrected.volatile.total"
)
# Utilisation, temperature, SM clock and power; then SM and tensor activity and traffic, which not every GPU has.
_DCGM_FIELDS, _DCGM_PROFILING = "203,150,100,155", "1002,1004,1009,1010,1011"
_PORTS = "/sys/class/infiniband/*/ports/*"
_PORT_FILES = " ".join(f"{_PORTS}/{name}" for name in ("state", "rate", "link_layer", "lid", "*counters/*"))
_SYSTEM = "system.txt"  # for people: no reader takes it

TABLE = (
    Item("uname", When.ONCE, _SYSTEM, ("uname -a",), headed=True),
    Item("os-release", When.ONCE, _SYSTEM, ("cat /etc/os-release",), headed=True),
    Item("lscpu", When.ONCE, _SYSTEM, ("lscpu",), headed=True),
    Item("numactl", When.ONCE, _SYSTEM, ("numactl --hardware",), headed=True),
    Item("limits", When.ONCE, _SYSTEM, ("cat /proc/self/limits",), headed=True),
    Item("ip address", When.ONCE, _SYSTEM, ("ip address",), headed=True),
    Item("ip route", When.ONCE, _SYSTEM, ("ip route",), headed=True),
    Item("free", When.TWICE, _SYSTEM, ("free -m",), headed=True),
    Item("df", When.TWICE, _SYSTEM, ("df -hP", "df -hPl"), limit_s=4, headed=True),
    Item("uptime", When.ONCE, "uptime.txt", ("uptime -s",)),
    Item("lspci", When.ONCE, "lspci.txt", ("lspci -D -nn -vvv",)),
    Item(
        "kernel log",
        When.LOG,
        "dmesg.txt",
        ("dmesg --time-format iso", "journalctl --dmesg --no-pager --output short-iso --lines 50000", "dmesg"),
        limit_s=7,
    ),
    Item("nvidia-smi -L", When.ONCE, "nvidia-smi-list.txt", ("nvidia-smi -L",)),
    Item("nvidia-smi topo", When.ONCE, "nvidia-smi-topo.txt", ("nvidia-smi topo -m",)),
    Item("nvidia-smi -q", When.TWICE, "nvidia-smi-query.txt", ("nvidia-smi -q -x",)),
    Item("nvlink status", When.TWICE, "nvlink-status.txt", ("nvidia-smi nvlink -s",), headed=True),
    Item("nvlink errors", When.TWICE, "nvlink-errors.txt", ("nvidia-smi nvlink -e",), headed=True),
    Item("amd-smi static", When.ONCE, "amd-smi-static.txt", ("amd-smi static",)),
    Item("amd-smi metric", When.TWICE, "amd-smi-metric.txt", ("amd-smi metric",), headed=True),
    Item("ibstat", When.TWICE, "ibstat.txt", ("ibstat",), headed=True),
    Item("ibv_devinfo", When.ONCE, "ibv_devinfo.txt", ("ibv_devinfo -v",)),
    Item("rdma link", When.TWICE, "rdma-link.txt", ("rdma link",)),
    Item("rdma counters", When.TWICE, "rdma-counters.txt", (f"grep -Hs . {_PORT_FILES}",), headed=True),
    Item("ethtool", When.TWICE, "ethtool.txt", ("ethtool {interface}",), headed=True),
    Item("ethtool -S", When.TWICE, "ethtool-counters.txt", ("ethtool -S {interface}",), headed=True),
    Item("numastat", When.TWICE, "numastat.txt", ("numastat",), headed=True, from_proc=proc_tables.numa_pages),
    Item("nvidia-smi dmon", When.SAMPLED, "nvidia-smi-dmon.txt", ("nvidia-smi dmon -s pucmt -o DT -d {seconds}",)),
    # pmon refuses a longer interval.
    Item("nvidia-smi pmon", When.SAMPLED, "nvidia-smi-pmon.txt", ("nvidia-smi pmon -s um -o DT -d {at_most_10}",)),
    Item(
        "nvidia-smi csv",
        When.SAMPLED,
        "nvidia-smi.csv",
        (f"nvidia-smi --query-gpu={_GPU_FIELDS} --format=csv -l {{seconds}}",),
    ),
    Item(
        "dcgmi dmon",
        When.SAMPLED,
        "dcgmi-dmon.txt",
        tuple(f"dcgmi dmon -e {ids} -d {{seconds}}000" for ids in (f"{_DCGM_FIELDS},{_DCGM_PROFILING}", _DCGM_FIELDS)),
    ),
    Item(
        "amd-smi monitor",
        When.SAMPLED,
        "amd-smi-monitor.txt",
        ("amd-smi monitor --power-usage --temperature --gfx --watch {seconds}",),
    ),
    Item("mpstat", When.SAMPLED, "mpstat.txt", ("mpstat {seconds}",), from_proc=proc_tables.cpus),
    Item(
        "pidstat",
        When.SAMPLED,
        "pidstat.txt",
        ("pidstat -u {seconds}",),
        reads_all_processes=True,
        from_proc=proc_tables.processes,
    ),
    Item("iostat", When.SAMPLED, "iostat.txt", ("iostat -dxt {seconds}",), from_proc=proc_tables.disks),
    Item("vmstat", When.SAMPLED, "vmstat.txt", ("vmstat -n -t {seconds}",)),
    Item("nccl-tests", When.ON_REQUEST, "nccl-tests.txt", ("all_reduce_perf -b 8 -e 1G -f 2 -g {gpus}",), limit_s=180),
    Item("iperf3", When.ON_REQUEST, "iperf3.txt", ("iperf3 --client {server} --port {port} --parallel 4 --time 5",)),
)

# For the programs above, never for the command. NCCL's own lines would read as a second job's.
VARIABLES = {"S_TIME_FORMAT": "ISO", "S_COLORS": "never", "NCCL_DEBUG": "VERSION"}
