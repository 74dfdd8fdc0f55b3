"""Scrapes of NVIDIA's DCGM exporter, in Prometheus's text format: one or many in a file."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rankscope_ingest.line import Block
from rankscope_ingest.pci import pci_address
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers import prometheus, xid_gauge
from rankscope_ingest.readers.scrapes import Scrapes
from rankscope_ingest.series import CLOCK_EVENT_BITS, ClockEvents, GpuGauges, Running, Sample, SeriesAccumulator
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import Origin
from rankscope_schemas.facts.node import Gauge, GpuId, GpuSeen

# A row is one field: its gauge (None for the mask of clock events), and each of its names with the factor to the
# gauge's unit. `# TYPE` and `# HELP` are not read: operators edit them, and they have been wrong about units.
_FIELDS: tuple[tuple[Gauge | None, dict[str, float]], ...] = (
    (None, {"CLOCK_THROTTLE_REASONS": 1, "CLOCKS_EVENT_REASONS": 1}),
    (Gauge.UTILISATION_PERCENT, {"GPU_UTIL": 1, "GPU_UTIL_RATIO": 100}),
    (Gauge.TEMPERATURE_C, {"GPU_TEMP": 1, "GPU_TEMP_CELSIUS": 1}),
    (Gauge.SM_CLOCK_MHZ, {"SM_CLOCK": 1, "SM_CLOCK_HERTZ": 1e-6}),
    (Gauge.MAX_SM_CLOCK_MHZ, {"MAX_SM_CLOCK": 1}),
    (Gauge.POWER_W, {"POWER_USAGE": 1, "BOARD_POWER_WATTS": 1}),
    (Gauge.POWER_LIMIT_W, {"POWER_MGMT_LIMIT": 1, "BOARD_POWER_LIMIT_REQUESTED_WATTS": 1}),
    (Gauge.POWER_LIMIT_W, {"ENFORCED_POWER_LIMIT": 1, "BOARD_POWER_LIMIT_ENFORCED_WATTS": 1}),
    (Gauge.DEFAULT_POWER_LIMIT_W, {"POWER_MGMT_LIMIT_DEF": 1, "BOARD_POWER_LIMIT_DEFAULT_WATTS": 1}),
    (Gauge.PCIE_REPLAYS, {"PCIE_REPLAY_COUNTER": 1, "PCIE_REPLAY_TOTAL": 1}),
    (Gauge.ECC_UNCORRECTABLE_VOLATILE, {"ECC_DBE_VOL_TOTAL": 1}),
    *(
        (Gauge.NVLINK_ERRORS, {f"NVLINK_{kind}_ERROR_COUNT_TOTAL": 1.0, f"NVLINK_{kind}_ERROR_TOTAL": 1.0})
        for kind in ("CRC_FLIT", "CRC_DATA", "REPLAY", "RECOVERY")
    ),
    (Gauge.ROW_REMAP_FAILED, {"ROW_REMAP_FAILURE": 1, "ROW_REMAP_FAILED": 1}),
    (Gauge.PCIE_WIDTH, {"PCIE_LINK_WIDTH": 1}),
    (Gauge.MAX_PCIE_WIDTH, {"PCIE_MAX_LINK_WIDTH": 1}),
    (Gauge.PCIE_GENERATION, {"PCIE_LINK_GEN": 1}),
    (Gauge.MAX_PCIE_GENERATION, {"PCIE_MAX_LINK_GEN": 1}),
)
METRICS = {
    f"DCGM_FI_DEV_{name}": (row, gauge, float(factor))
    for row, (gauge, names) in enumerate(_FIELDS)
    for name, factor in names.items()
}
# No rule judges these, so they make no series. But a scrape may be cut down to them, and their labels name the GPUs.
_NAMING = frozenset(
    f"DCGM_FI_{name}"
    for names in (
        ("DEV_FB_USED", "DEV_FB_USED_BYTES"),
        ("DEV_THERMAL_VIOLATION", "DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL"),
        ("PROF_SM_ACTIVE", "PROF_SM_UTIL_RATIO", "PROF_PIPE_TENSOR_ACTIVE", "PROF_TENSOR_UTIL_RATIO"),
        ("PROF_PCIE_TX_BYTES", "PROF_PCIE_RX_BYTES", "PROF_NVLINK_TX_BYTES"),
    )
    for name in names
)
# Off on nearly every GPU of a fleet. The power cap's series is always there to show that the mask was read.
_RARE_REASONS = CLOCK_EVENT_BITS.keys() - {Gauge.SW_POWER_CAP}
_ANY_METRIC = r"DCGM_FI_\w{1,100}\{"
_WANTED = f"(?:{'|'.join([*METRICS, *xid_gauge.NAMES, *sorted(_NAMING)])})\\{{"
_INDEX = re.compile(r"\d{1,4}")
_LOWEST_BLANK = float(0x7FFFFFF0)  # two floats compare faster than a float and an int


@dataclass(slots=True)
class _Source:
    """What one set of labels names: a GPU, and the MIG instance or link within it."""

    origin: Origin
    labels: str
    is_learnt: bool = False
    gauges: GpuGauges | None = None  # None for a switch, a CPU or a sum over GPUs
    part: tuple[str | None, str | None] = (None, None)
    # With the factor, by the metric's name
    running: dict[str, tuple[Running | ClockEvents, float]] = field(default_factory=dict)


class DcgmExporter(Reader):
    format = "dcgm-exporter"
    sampled_triggers = ("DCGM_FI_",)  # a literal: Hyperscan would run a pattern again on every line
    takes_blocks = True

    def __init__(self) -> None:
        self._scrapes = Scrapes(_WANTED, _Source, _ANY_METRIC, _NAMING)
        self._series = SeriesAccumulator()
        self._gpus: dict[tuple[Origin, int | None, str | None], GpuId] = {}
        self._xids: dict[GpuGauges, xid_gauge.XidGauge] = {}
        self._holders: set[tuple[GpuGauges, str | None]] = set()

    def read_block(self, block: Block) -> Iterator[AnyFact]:
        for name, source, _, sample in self._scrapes.samples(block):
            if (known := source.running.get(name)) and 0.0 <= sample.value < _LOWEST_BLANK:
                sample.value *= known[1]
                known[0].add(sample)
            elif source.labels and name.startswith("DCGM_FI_"):
                if not source.is_learnt:
                    yield from self._learn(source, sample)
                if source.gauges and name in METRICS and is_reading(sample.value):
                    _add(source, source.gauges, name, sample)
                elif source.gauges and name in xid_gauge.NAMES and is_reading(sample.value):
                    yield from self._xids[source.gauges].add(sample)

    def finish(self) -> Iterable[AnyFact]:
        return self._series.facts(unless_zero=_RARE_REASONS)

    def _learn(self, source: _Source, sample: Sample) -> Iterator[GpuSeen]:
        self.recognised = source.is_learnt = True
        labels = labels_in(source.labels)
        index, uuid = index_and_uuid(labels)
        if index is None and uuid is None:
            return
        origin = _node(labels, source.origin)
        # Series of a link have fewer labels, but are the same GPU's.
        gpu = self._gpus.setdefault(
            (origin, index, uuid), GpuId(index, pci_address(labels.get("pci_bus_id", "")), uuid)
        )
        gauges = source.gauges = self._series.of(origin, gpu)
        self._xids.setdefault(gauges, xid_gauge.XidGauge(origin, gpu, sample.time))
        source.part = labels.get("gpu_i_id"), labels.get("nvlink")
        pod = pod_in(labels)
        if (gauges, pod) not in self._holders:
            self._holders |= {(gauges, pod), (gauges, None)}
            holder = Origin(host=origin.host, label=origin.label, pod=pod)
            at = Sample(sample.value, sample.line).place()
            yield GpuSeen(at=at, origin=holder, gpu=gpu, model=labels.get("modelname"))


def _add(source: _Source, gauges: GpuGauges, name: str, sample: Sample) -> None:
    row, gauge, factor = METRICS[name]
    if gauge is None:
        source.running[name] = gauges.add_clock_events(sample, source.part), factor
    elif name.endswith("_RATIO"):
        sample.value = scaled(name, sample.value)
        gauges.add(gauge, sample, (row, source.part))
    else:
        sample.value *= factor
        source.running[name] = gauges.add(gauge, sample, (row, source.part)), factor


def scaled(name: str, value: float) -> float:
    """In the unit of the metric's gauge. DCGM 4.6 has a name in `_RATIO` as an alias of the field in percent."""
    return value if name.endswith("_RATIO") and value > 1.5 else value * METRICS[name][2]


def labels_in(text: str) -> dict[str, str]:
    """Without DCGM's blanks, such as `<<<NULL>>>`."""
    labels = prometheus.labels(text)
    return {name: value for name, value in labels.items() if not value.startswith("<<<")} if "<<<" in text else labels


def index_and_uuid(labels: dict[str, str]) -> tuple[int | None, str | None]:
    index = int(labels["gpu"]) if _INDEX.fullmatch(labels.get("gpu", "")) else None
    return index, labels.get("uuid") or labels.get("gpu_uuid")


def pod_in(labels: dict[str, str]) -> str | None:
    return _name(labels, "exported_pod", "exported_pod_name", "pod_name", "pod")


def _node(labels: dict[str, str], prefix: Origin) -> Origin:
    if host := _name(labels, "hostname", "kubernetes_node", "node") or prefix.host:
        return Origin(host=host)
    address = _name(labels, "instance")
    return Origin(label=prefix.label or (address and address.rsplit(":", 1)[0]))


def _name(labels: dict[str, str], *spellings: str) -> str | None:
    """The first of these labels that does not name the exporter itself, as `pod` and `Hostname` can."""
    for name in spellings:
        if (value := labels.get(name)) and "dcgm-exporter" not in value and not value.startswith("localhost"):
            return value
    return None


def is_reading(value: float) -> bool:
    """False for DCGM's blanks. They are narrow ranges: a counter of nanoseconds passes the first two in honest use."""
    if 0.0 <= value < _LOWEST_BLANK:
        return True
    is_blank = _LOWEST_BLANK <= value <= 0x7FFFFFFF or 2**47 <= value <= 2**47 + 3 or value >= 0x7FFFFFFFFFFFFFF0
    return math.isfinite(value) and not is_blank
