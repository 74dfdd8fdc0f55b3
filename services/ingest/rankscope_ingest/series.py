"""Sums up the samples of GPU gauges and of a host's load as they are read, in constant memory for each series."""

from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from operator import attrgetter
from typing import NamedTuple

from rankscope_ingest.line import Line
from rankscope_schemas.facts.base import Origin, Place, Stamp
from rankscope_schemas.facts.load import Load, LoadSeries
from rankscope_schemas.facts.node import Gauge, GpuId, GpuSeries

# NVML's mask of clock event reasons. The other bits (idle, application clocks, sync boost, display) are no trouble.
CLOCK_EVENT_BITS = {
    Gauge.SW_POWER_CAP: 0x4,
    Gauge.HW_SLOWDOWN: 0x8,
    Gauge.SW_THERMAL_SLOWDOWN: 0x20,
    Gauge.HW_THERMAL_SLOWDOWN: 0x40,
    Gauge.POWER_BRAKE: 0x80,
}
_ADDITIVE = frozenset(
    {Gauge.NVLINK_ERRORS, Gauge.NVLINKS_UP, Gauge.NVLINKS_DOWN, Gauge.ECC_UNCORRECTABLE_VOLATILE, Gauge.MEMORY_USED_MIB}
)
_LONGEST_QUOTE = 400  # as `Line.place` cuts

# The file, number and bytes of a line that is known to hold no secret, and no time but its sample's.
PlainLine = tuple[str, int, bytes]


@dataclass(slots=True)
class Sample:
    value: float
    line: Line | PlainLine  # quoted only if its sample is kept
    time: Stamp | None = None

    def place(self) -> Place:
        if not isinstance(self.line, tuple):
            return self.line.place(time=self.time)
        file, number, data = self.line
        return Place(file, number, data.decode("utf-8", "replace").strip()[:_LONGEST_QUOTE].strip(), self.time)


class Running:
    """The samples of one series so far."""

    __slots__ = ("count", "first", "high", "latest", "low", "total")

    def __init__(self, sample: Sample) -> None:
        self.first = self.latest = self.low = self.high = sample
        self.total, self.count = sample.value, 1

    def add(self, sample: Sample) -> None:
        value, time = sample.value, sample.time
        if time is None:
            self.latest = sample
        else:
            if (first := self.first.time) and time.seconds < first.seconds:
                self.first = sample
            if not (latest := self.latest.time) or time.seconds >= latest.seconds:
                self.latest = sample
        if value < self.low.value:
            self.low = sample
        elif value > self.high.value:
            self.high = sample
        self.total += value
        self.count += 1

    def gpu_series(self, origin: Origin, gpu: GpuId, gauge: Gauge) -> GpuSeries:
        first, latest, low, high = self.first, self.latest, self.low, self.high
        return GpuSeries(
            at=first.place(),
            origin=origin,
            count=self.count,
            last=None if latest is first else latest.place(),
            gpu=gpu,
            gauge=gauge,
            first=first.value,
            latest=latest.value,
            low=low.value,
            high=high.value,
            mean=self.total / self.count,
            high_at=None if high is first else high.place(),
            low_at=None if low is first else low.place(),
        )

    def load_series(self, origin: Origin, measure: "Measure", since_boot: bool) -> LoadSeries:
        return LoadSeries(
            at=self.first.place(),
            origin=origin,
            count=self.count,
            last=None if self.latest is self.first else self.latest.place(),
            load=measure.load,
            name=measure.name,
            device=measure.device,
            since_boot=since_boot,
            first=self.first.value,
            latest=self.latest.value,
            low=self.low.value,
            high=self.high.value,
            mean=self.total / self.count,
            high_at=None if self.high is self.first else self.high.place(),
        )


class ClockEvents:
    """The series of each reason in NVML's mask."""

    __slots__ = ("_reasons",)

    def __init__(self, reasons: list[tuple[Running, int]]) -> None:
        self._reasons = reasons  # with their bits

    def add(self, mask: Sample) -> None:
        bits, off = int(mask.value), Sample(0.0, mask.line, mask.time)
        for running, bit in self._reasons:
            running.add(Sample(1.0, mask.line, mask.time) if bits & bit else off)


_Parts = tuple[Origin, GpuId, Gauge, dict[Hashable, Running]]


class GpuGauges:
    """The gauges of one GPU. Each new one is also put on the list `order`.

    A gauge may come in parts: one for each MIG instance, link or kind of error. Memory and error counts are added up.
    Of any other gauge the lowest part counts, which among power limits is the one that binds.
    """

    __slots__ = ("_clock_events", "_gauges", "_gpu", "_order", "_origin")

    def __init__(self, origin: Origin, gpu: GpuId, order: list[_Parts]) -> None:
        self._origin, self._gpu, self._order = origin, gpu, order
        self._gauges: dict[Gauge, dict[Hashable, Running]] = {}
        self._clock_events: dict[Hashable, ClockEvents] = {}

    def add(self, gauge: Gauge, sample: Sample, part: Hashable = None) -> Running:
        """Returns the series, to which a reader in a hurry may add the next samples itself."""
        if (parts := self._gauges.get(gauge)) is None:
            parts = self._gauges[gauge] = {}
            self._order.append((self._origin, self._gpu, gauge, parts))
        if running := parts.get(part):
            running.add(sample)
        else:
            running = parts[part] = Running(sample)
        return running

    def add_clock_events(self, mask: Sample, part: Hashable = None) -> ClockEvents:
        if events := self._clock_events.get(part):
            events.add(mask)
        else:
            bits, off, on = int(mask.value), Sample(0.0, mask.line, mask.time), Sample(1.0, mask.line, mask.time)
            events = self._clock_events[part] = ClockEvents(
                [(self.add(gauge, on if bits & bit else off, part), bit) for gauge, bit in CLOCK_EVENT_BITS.items()]
            )
        return events


class SeriesAccumulator:
    """Gives one `GpuSeries` for each gauge of each GPU."""

    def __init__(self) -> None:
        self._gpus: dict[tuple[Origin, GpuId], GpuGauges] = {}
        self._order: list[_Parts] = []

    def of(self, origin: Origin, gpu: GpuId) -> GpuGauges:
        key = origin, gpu
        return self._gpus.get(key) or self._gpus.setdefault(key, GpuGauges(origin, gpu, self._order))

    def add(self, origin: Origin, gpu: GpuId, gauge: Gauge, sample: Sample, part: Hashable = None) -> None:
        self.of(origin, gpu).add(gauge, sample, part)

    def add_clock_events(self, origin: Origin, gpu: GpuId, mask: Sample, part: Hashable = None) -> None:
        self.of(origin, gpu).add_clock_events(mask, part)

    def facts(self, unless_zero: Container[Gauge] = ()) -> list[GpuSeries]:
        """Of the gauges in `unless_zero`, only the series that ever rose above it."""
        return [
            _joined(origin, gpu, gauge, parts)
            for origin, gpu, gauge, parts in self._order
            if gauge not in unless_zero or any(part.high.value for part in parts.values())
        ]


def _joined(origin: Origin, gpu: GpuId, gauge: Gauge, running: dict[Hashable, Running]) -> GpuSeries:
    if len(running) == 1:
        (only,) = running.values()
        return only.gpu_series(origin, gpu, gauge)
    parts = [part.gpu_series(origin, gpu, gauge) for part in running.values()]
    return _sum(parts) if gauge in _ADDITIVE else min(parts, key=attrgetter("mean"))


def _sum(parts: list[GpuSeries]) -> GpuSeries:
    """Quotes the part that moved most."""
    return replace(
        max(parts, key=lambda part: (part.high - part.low, part.high)),
        first=sum(part.first for part in parts),
        latest=sum(part.latest for part in parts),
        low=sum(part.low for part in parts),
        high=sum(part.high for part in parts),
        mean=sum(part.mean for part in parts),
    )


class Measure(NamedTuple):
    load: Load
    name: str
    device: str | None = None


class Worth(IntEnum):
    """Of the samples of one series, only those of the highest worth count."""

    SINCE_BOOT = auto()
    STAND_IN = auto()  # a tool's own average of its rows; a sample with no time
    FULL = auto()


class LoadAccumulator:
    """Gives one `LoadSeries` for each measure of each host."""

    def __init__(self) -> None:
        self._series: dict[tuple[Origin, Measure], tuple[Worth, Running]] = {}

    def add(self, origin: Origin, measure: Measure, sample: Sample, worth: Worth = Worth.FULL) -> None:
        held = self._series.get((origin, measure))
        if held is None or held[0] < worth:
            self._series[origin, measure] = worth, Running(sample)
        elif held[0] is worth:
            held[1].add(sample)

    def facts(self) -> Iterator[LoadSeries]:
        for (origin, measure), (worth, running) in self._series.items():
            yield running.load_series(origin, measure, since_boot=worth is Worth.SINCE_BOOT)
