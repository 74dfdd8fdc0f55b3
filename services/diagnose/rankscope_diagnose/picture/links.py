"""The job's links by transport: the rate that they have, and what they carried."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isfinite
from statistics import fmean

from rankscope_diagnose.model.fabric import HostPort, Use, fabric
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.links import link_rate, link_use
from rankscope_diagnose.picture.node_states import faults
from rankscope_diagnose.picture.node_tiles import is_blamed
from rankscope_diagnose.sources.telemetry import Readings, readings
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.job import Transport
from rankscope_schemas.facts.layout import GpuTopology
from rankscope_schemas.facts.node import Gauge
from rankscope_schemas.picture.topology import Link
from rankscope_schemas.report import Assessment, Culprit

# One lane, one way, by generation: the PCI-SIG's transfer rate less the line code.
_LANE_GBYTES_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
_RDMA = {"infiniband": "InfiniBand", "ethernet": "RoCE"}
_MOST_KINDS = 6  # of one transport


def links(job: Job, assessment: Assessment) -> list[Link]:
    def blamed(cause: Cause) -> list[Culprit]:
        return [culprit for fault in faults(assessment) if fault.cause is cause for culprit in fault.culprits]

    kinds = (
        _nvlinks(job, is_faulty=any(fault.cause is Cause.NVLINK_ERROR for fault in faults(assessment))),
        _pcie(job, blamed(Cause.PCIE_DEGRADED)),
        _network(job, blamed(Cause.LINK_FAILURE)),
    )
    ordered = (sorted(kind, key=lambda link: (not link.is_faulty, -(link.count or 0))) for kind in kinds)
    return [link for kind in ordered for link in kind[:_MOST_KINDS]]


def networks_in_use(job: Job) -> list[str]:
    """Those over which NCCL connected ranks. Its name for any verbs device is IB, be that InfiniBand or RoCE."""
    verbs, used = _verbs(job), {transport.network for transport in job.of(Transport) if transport.in_use}
    return sorted({verbs if name.startswith("IB") else "Sockets" if name == "Socket" else name for name in used})


def _verbs(job: Job) -> str:
    layers = {layer for transport in job.of(Transport) for layer in transport.link_layers}
    return _RDMA[layers.pop()] if len(layers) == 1 else "RDMA"


def _link(
    transport: str, detail: str, count: int | None, nominal: float | None, carried: Sequence[float], is_faulty: bool
) -> Link:
    carried = list(filter(isfinite, carried))
    return Link(
        transport=transport,
        detail=detail,
        count=count,
        nominal_gbytes_s=nominal,
        mean_gbytes_s=fmean(carried) if carried else None,
        busiest_gbytes_s=max(carried, default=None),
        is_faulty=is_faulty,
    )


def _carried(gpus: Sequence[Readings], *directions: Gauge) -> list[float]:
    """In the busier direction."""
    each = ([its.gauges[gauge].mean for gauge in directions if gauge in its.gauges] for its in gpus)
    return [max(means) / 1e9 for means in each if means]


def _nvlinks(job: Job, is_faulty: bool) -> Iterator[Link]:
    counts = {layout.nvlinks for layout in job.of(GpuTopology) if layout.nvlinks}
    carried = _carried(readings(job), Gauge.NVLINK_SENT_BYTES_S)
    if counts or any(carried):
        detail = f"{' or '.join(map(str, sorted(counts)))} links between two GPUs" if counts else ""
        yield _link("NVLink", detail, None, link_rate(job, 2, 1) if len(counts) == 1 else None, carried, is_faulty)


def _pcie(job: Job, blamed: Sequence[Culprit]) -> Iterator[Link]:
    """An idle GPU drops to a lower generation, so only one that is blamed is shown at the one it had."""
    kinds: dict[tuple[int, int, bool], dict[Culprit, Readings]] = defaultdict(dict)
    faulty = {(one.host, one.gpu) for one in blamed}
    for its in readings(job):
        gauges = its.gauges
        if Gauge.PCIE_WIDTH in gauges or Gauge.PCIE_SENT_BYTES_S in gauges:
            is_faulty = (its.gpu.host, its.gpu.gpu) in faulty
            generation = gauges.get(Gauge.PCIE_GENERATION if is_faulty or its.is_busy else Gauge.MAX_PCIE_GENERATION)
            width = gauges.get(Gauge.PCIE_WIDTH)
            kinds[int(generation.high) if generation else 0, int(width.high) if width else 0, is_faulty][its.gpu] = its
    for (number, lanes, is_faulty), gpus in kinds.items():
        detail = f"{f'Gen {number}' if number else ''} {f'x{lanes}' if lanes else ''}".strip()
        carried = _carried(list(gpus.values()), Gauge.PCIE_SENT_BYTES_S, Gauge.PCIE_RECEIVED_BYTES_S)
        yield _link("PCIe", detail, len(gpus), _LANE_GBYTES_S.get(number, 0) * lanes or None, carried, is_faulty)


def _network(job: Job, blamed: Sequence[Culprit]) -> Iterator[Link]:
    ports, used, verbs = fabric(job), networks_in_use(job), _verbs(job)
    busy = {(use.host, use.device): use.value for use in reversed(link_use(job))}
    kinds: dict[tuple[str, str, float | None, bool], list[HostPort]] = defaultdict(list)
    for port in ports.ports:
        state, rate, is_faulty = port.get("state"), port.get("rate_gbits_s"), is_blamed(job, port, blamed)
        if is_faulty or ((state or rate) and ports.use(port) is not Use.SPARE):
            transport = _RDMA.get(port.get("link_layer"), verbs) if port.rdma else "Ethernet"
            rate = rate if state in ("active", None) else None
            kinds[transport, f"{rate:g} Gb/s" if rate else state or "", rate, is_faulty].append(port)
    for (transport, detail, rate, is_faulty), its in kinds.items():
        names = ((port.host, port.device if port.number == 1 else f"{port.device}:{port.number}") for port in its)
        carried = [busy[name] * rate / 8 for name in names if rate and name in busy]
        if used == ["Sockets"] and its[0].rdma:
            detail += ", which NCCL did not use"
        yield _link(transport, detail, len(its), rate / 8 if rate else None, carried, is_faulty)
    listed = {transport for transport, *_ in kinds}
    direct = {transport.gpudirect for transport in job.of(Transport) if transport.in_use} - {None}
    for name in used:
        if name not in listed and (name != verbs or listed <= {"Ethernet"}):
            is_staged = direct == {False} and name != "Sockets"
            yield Link(transport=name, detail="used by NCCL" + ", without GPUDirect" * is_staged)
