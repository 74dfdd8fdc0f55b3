"""The tiles of the nodes that are shown, each with its GPUs and NICs."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import get_args

from rankscope_diagnose.model.fabric import HostPort, Use, fabric
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.links import link_use
from rankscope_diagnose.picture.node_states import Standing, faults, host_of
from rankscope_diagnose.sources.telemetry import Readings, readings
from rankscope_schemas.facts.node import Gauge
from rankscope_schemas.picture.topology import GpuTile, NicTile, NodeState, NodeTile
from rankscope_schemas.report import Assessment, Culprit

_ALL_SHOWN = 6
_MOST_IN_A_STATE: dict[NodeState, int] = {"degraded": 12, "suspected": 6, "high_load": 4, "healthy": 1, "no_data": 0}
_MOST_CULPRITS, _MOST_DEVICES = 4, 32


def node_tiles(job: Job, assessment: Assessment, states: Mapping[str | None, Standing]) -> list[NodeTile]:
    culprits = {host for culprit in assessment.verdict.culprits if (host := host_of(job, culprit))}
    gpus: dict[str | None, list[Readings]] = defaultdict(list)
    ports: dict[str | None, list[HostPort]] = defaultdict(list)
    faulty: dict[str | None, list[Culprit]] = defaultdict(list)
    for its in readings(job):
        gpus[its.gpu.host].append(its)
    for port in fabric(job).ports:
        ports[port.host].append(port)
    for culprit in (culprit for fault in faults(assessment) for culprit in fault.culprits):
        faulty[host_of(job, culprit)].append(culprit)
    busy = {(use.host, use.device): use.value for use in reversed(link_use(job))}
    return [
        NodeTile(
            name=host,
            state=states[host].state,
            why=states[host].why,
            is_culprit=host in culprits,
            gpu_model=next((its.model for its in gpus[host] if its.model), None),
            gpus=_gpus(job, gpus[host], faulty[host])[:_MOST_DEVICES],
            nics=_nics(job, ports[host], faulty[host], busy)[:_MOST_DEVICES],
        )
        for host in _shown(states, culprits)
    ]


def _shown(states: Mapping[str | None, Standing], culprits: set[str]) -> list[str | None]:
    """The worst come first. One that is well stays, to compare with."""
    order = get_args(NodeState)
    hosts = sorted(states, key=lambda host: (order.index(states[host].state), host not in culprits, _natural(host)))
    if len(hosts) <= _ALL_SHOWN:
        return hosts
    shown, taken = [], Counter[NodeState]()
    for host in hosts:
        state = states[host].state
        taken[state] += 1
        if taken[state] <= max(_MOST_IN_A_STATE[state], _MOST_CULPRITS * (host in culprits)):
            shown.append(host)
    return shown


def _natural(name: str | None) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), name or "")


def _gpus(job: Job, found: Sequence[Readings], faulty: Sequence[Culprit]) -> list[GpuTile]:
    """Of several files on one GPU, that with the most samples counts: the others may show it idle."""

    def name(gpu: Culprit) -> int | str | None:
        return gpu.pci if gpu.gpu is None else gpu.gpu

    def is_faulty(gpu: Culprit) -> bool:
        return any(name(gpu) == name(one) or (gpu.pci and gpu.pci == one.pci) for one in blamed)

    blamed = [one for one in faulty if one.gpu is not None or (one.pci and job.gpus.is_gpu(one.host, one.pci))]
    tiles: dict[int | str | None, GpuTile] = {}
    for its in sorted(found, key=lambda its: (its.is_busy, max(series.count for series in its.gauges.values()))):
        heat = its.gauges.get(Gauge.TEMPERATURE_C)
        figures = {
            "load_percent": its.mean(Gauge.UTILISATION_PERCENT),
            "temperature_c": heat.high if heat else None,
            "clock_mhz": its.mean(Gauge.SM_CLOCK_MHZ),
        }
        if measured := {
            key: round(value, 1) for key, value in figures.items() if value is not None and isfinite(value)
        }:
            bare = GpuTile(index=its.gpu.gpu, pci=its.gpu.pci, is_faulty=is_faulty(its.gpu))
            tiles[name(its.gpu)] = tiles.get(name(its.gpu), bare).model_copy(update=measured)
    for gpu in blamed:  # one that is lost has no readings
        if not any(gpu.pci and tile.pci == gpu.pci for tile in tiles.values()):
            tiles.setdefault(name(gpu), GpuTile(index=gpu.gpu, pci=gpu.pci, is_faulty=True))
    return sorted(tiles.values(), key=lambda tile: (tile.index is None, tile.index or 0, tile.pci or ""))


def is_blamed(job: Job, port: HostPort, faulty: Sequence[Culprit]) -> bool:
    names = {fabric(job).device_of(port.host, one.nic) for one in faulty if one.nic and host_of(job, one) == port.host}
    is_named = port.device in names and (port.number == 1 or fabric(job).use(port) is not Use.SPARE)
    return is_named or f"{port.device}:{port.number}" in names


def _nics(
    job: Job, ports: Sequence[HostPort], faulty: Sequence[Culprit], busy: Mapping[tuple[str | None, str | None], float]
) -> list[NicTile]:
    tiles = []
    for port in ports:
        name, state = port.device if port.number == 1 else f"{port.device}:{port.number}", port.get("state")
        tile = NicTile(
            name=name,
            state=state,
            rate_gbits_s=None if state == "down" else port.get("rate_gbits_s"),
            busy_share=busy.get((port.host, name)),
            is_spare=fabric(job).use(port) is Use.SPARE,
            is_faulty=is_blamed(job, port, faulty),
        )
        if tile.state or tile.rate_gbits_s or tile.is_faulty:
            tiles.append(tile)
    if not any(tile.is_faulty for tile in tiles):  # only a log names it
        tiles += (NicTile(name=nic, is_faulty=True) for nic in {one.nic for one in faulty if one.nic})
    return sorted(tiles, key=lambda tile: (not tile.is_faulty, tile.is_spare, _natural(tile.name)))
