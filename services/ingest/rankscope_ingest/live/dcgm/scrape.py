"""What one scrape of an exporter shows of each GPU."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rankscope_catalog.xids import gravest
from rankscope_ingest.line import Block
from rankscope_ingest.pci import pci_address
from rankscope_ingest.readers.dcgm_exporter import METRICS, index_and_uuid, is_reading, labels_in, pod_in, scaled
from rankscope_ingest.readers.scrapes import Scrapes
from rankscope_ingest.readers.simulated import MARK
from rankscope_ingest.series import Sample
from rankscope_schemas.facts.base import Origin
from rankscope_schemas.facts.node import Gauge
from rankscope_schemas.nodes import Gpu

_MOST_GPUS = 64
_MOST_SERIES = 4096  # of the fields below
_MOST_LINES = 100_000
_LONGEST_LABEL = 253


class Flag(Enum):
    """Fields that hold a code or a mask, and so are no gauge."""

    CLOCK_REASONS = auto()
    XID = auto()
    ROW_REMAP_PENDING = auto()


Field = Gauge | Flag
FIELDS: dict[str, Field] = {name: gauge or Flag.CLOCK_REASONS for name, (_, gauge, _) in METRICS.items()} | {
    "DCGM_FI_DEV_XID_ERRORS": Flag.XID,
    "DCGM_FI_DEV_XID_ERROR": Flag.XID,
    "DCGM_FI_DEV_ROW_REMAP_PENDING": Flag.ROW_REMAP_PENDING,
}
_WANTED = f"(?:{'|'.join(FIELDS)})\\{{"


class ScrapeFailed(Exception):
    """The node's state is unknown. The message says why."""


class Source(NamedTuple):
    """What one set of labels names."""

    gpu: Gpu | None  # without readings; None for a switch, a CPU or a sum over GPUs
    host: str | None
    is_mig: bool
    labels: str  # those worth keeping, less the host's


@dataclass(slots=True)
class GpuScrape:
    """One sample a field, however many pods or MIG instances the GPU is listed for. Blanks are left out."""

    identity: Gpu
    is_mig: bool = False
    samples: dict[Field, Sample] = field(default_factory=dict)

    def value(self, of: Field) -> float | None:
        return self.samples[of].value if of in self.samples else None

    def summary(self) -> Gpu:
        percent, xid = self.value(Gauge.UTILISATION_PERCENT), self.value(Flag.XID)
        readings = {
            "temperature_c": self.value(Gauge.TEMPERATURE_C),
            "utilisation": None if percent is None else percent / 100,
            "power_w": self.value(Gauge.POWER_W),
            "sm_clock_mhz": self.value(Gauge.SM_CLOCK_MHZ),
            "last_xid": None if xid is None else int(xid),
        }
        return self.identity.model_copy(update=readings)


@dataclass(slots=True)
class Scrape:
    simulated: bool
    gpus: dict[str, GpuScrape] = field(default_factory=dict)  # by `gpu_key`
    series: dict[tuple[str, str], float] = field(default_factory=dict)  # as exported, by name and labels


def gpu_key(gpu: Gpu) -> str:
    return gpu.uuid or str(gpu.index)


class ScrapeParser:
    """For one exporter, whose label sets it remembers."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._scrapes = Scrapes(_WANTED, _source)
        self._sources: set[int] = set()

    def parse(self, body: bytes) -> Scrape:
        """Raises `ScrapeFailed`."""
        if not body.strip():
            raise ScrapeFailed("the exporter's answer is empty")
        if body.lstrip().startswith(b"<"):
            raise ScrapeFailed("the answer is a web page; an exporter's URL ends in /metrics")
        if body.count(b"\n") + body.count(b"\r") > _MOST_LINES:
            raise ScrapeFailed(f"the exporter's answer has over {_MOST_LINES:,} lines")
        if len(self._sources) > _MOST_SERIES:  # pods come and go
            self._forget()
        scrape = self._read(body)
        if not scrape.gpus:
            raise ScrapeFailed("the answer holds no DCGM series that tells of a GPU's health")
        if not body.endswith(b"\n"):
            raise ScrapeFailed("the exporter's answer ends in the middle of a line")
        if not scrape.series:
            raise ScrapeFailed("every reading of the exporter is blank")
        return scrape

    def _read(self, body: bytes) -> Scrape:
        scrape, hosts = Scrape(simulated=MARK.encode() in body), set()
        for count, (name, source, _, sample) in enumerate(self._scrapes.samples(Block("", 1, body))):
            self._sources.add(id(source))
            if count >= _MOST_SERIES or len(scrape.gpus) > _MOST_GPUS:
                raise ScrapeFailed("the exporter lists more GPUs or series than one node can have")
            if not source.gpu or name not in FIELDS:
                continue
            hosts.add(source.host)
            if not (gpu := scrape.gpus.get(key := gpu_key(source.gpu))):
                gpu = scrape.gpus[key] = GpuScrape(source.gpu)
            gpu.is_mig |= source.is_mig
            if sample.value >= 0 and is_reading(sample.value):
                scrape.series[name, source.labels] = sample.value
                _take(gpu, name, sample)
        if len(hosts - {None}) > 1:
            raise ScrapeFailed("the answer holds the GPUs of several hosts; give each node its own exporter")
        return scrape


def _take(gpu: GpuScrape, name: str, sample: Sample) -> None:
    if name in METRICS:
        sample.value = scaled(name, sample.value)
    of = FIELDS[name]
    if (other := gpu.samples.get(of)) is None:
        is_worse = True
    elif of is Flag.XID and sample.value and other.value:
        is_worse = gravest(sorted((int(other.value), int(sample.value)))) == sample.value
    else:
        is_worse = sample.value > other.value
    if is_worse:
        gpu.samples[of] = sample


def _source(_: Origin, text: str) -> Source:
    labels = {name: value for name, value in labels_in(text).items() if _is_plain(value)}
    index, uuid = index_and_uuid(labels)
    bus, model = labels.get("pci_bus_id"), labels.get("modelname")
    kept = {
        "gpu": index,
        "UUID": uuid,
        "pci_bus_id": bus,
        "modelName": model,
        "GPU_I_ID": labels.get("gpu_i_id"),
        "nvlink": labels.get("nvlink"),
        "pod": pod_in(labels),
    }
    gpu = Gpu(index=index, uuid=uuid, model=model, pci=pci_address(bus or ""))
    return Source(
        gpu if index is not None or uuid else None,
        labels.get("hostname"),
        "gpu_i_id" in labels,
        ",".join(f'{name}="{value}"' for name, value in kept.items() if value is not None),
    )


def _is_plain(value: str) -> bool:
    return len(value) <= _LONGEST_LABEL and value.isprintable() and "\\" not in value
