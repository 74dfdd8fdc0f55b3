"""Scrapes of the DCGM exporter, one after another, with Prometheus's time stamps."""

import random
from collections.abc import Iterator, Sequence

from rankscope_simulator.allocation import Host
from rankscope_simulator.cluster import Node
from rankscope_simulator.model.run import Run, clock
from rankscope_simulator.model.step import Step
from rankscope_simulator.model.workload import memory_gb
from rankscope_simulator.writers import machine

HELP = {
    "DCGM_FI_DEV_SM_CLOCK": "SM clock frequency (in MHz).",
    "DCGM_FI_DEV_GPU_TEMP": "GPU temperature (in C).",
    "DCGM_FI_DEV_GPU_UTIL": "GPU utilization (in %).",
    "DCGM_FI_DEV_CLOCKS_EVENT_REASONS": "Current clock event reasons (bitmask).",
    "DCGM_FI_DEV_POWER_USAGE": "Power draw (in W).",
    "DCGM_FI_DEV_FB_USED": "Framebuffer memory used (in MiB).",
    "DCGM_FI_PROF_SM_ACTIVE": "The ratio of cycles an SM has at least 1 warp assigned.",
}
_FLEET_FIELDS = 3  # the first of the above
_THERMAL_SLOWDOWN = 0x20
_NCCL_SM_SHARE = 0.12  # a collective's kernel holds about 16 of a GPU's multiprocessors


def host_scrapes(run: Run, host: Host) -> Iterator[str]:
    return _scrapes(run, [host], list(HELP), run.sample_times_s(6))


def fleet_scrapes(run: Run, hosts: Sequence[Host]) -> Iterator[str]:
    """One scrape of a few gauges, half-way through the run."""
    return _scrapes(run, hosts, list(HELP)[:_FLEET_FIELDS], run.sample_times_s(3)[1:2])


def _scrapes(run: Run, hosts: Sequence[Host], fields: list[str], times_s: list[float]) -> Iterator[str]:
    rng = run.job.random(f"dcgm {hosts[0].name}")
    step = Step(run.costs, run.paces)
    gpus = [(host, gpu, gpu_labels(host.node, gpu)) for host in hosts for gpu in range(len(host.ranks))]
    for seconds in times_s:
        stamp_ms = int(clock(seconds).timestamp() * 1000)
        readings = [(labels, _readings(run, step, host, gpu, rng)) for host, gpu, labels in gpus]
        for index, field in enumerate(fields):
            yield f"# HELP {field} {HELP[field]}"
            yield f"# TYPE {field} gauge"
            yield from (f"{field}{{{labels}}} {values[index]} {stamp_ms}" for labels, values in readings)


def gpu_labels(node: Node, gpu: int) -> str:
    return (
        f'gpu="{gpu}",UUID="{machine.gpu_uuid(node, gpu)}",pci_bus_id="00000000:{machine.pci_bus(gpu):02X}:00.0",'
        f'device="nvidia{gpu}",modelName="{node.gpu.product}",Hostname="{node.name}"'
    )


def _readings(run: Run, step: Step, host: Host, gpu: int, rng: random.Random) -> tuple[int | str, ...]:
    """In the order of `HELP`."""
    job, model, pace = run.job, host.node.gpu, run.paces[host.ranks[gpu]]
    clock_share = job.clock_share(host, gpu)
    is_hot = clock_share < 1
    computing, waiting = run.costs.compute_s * pace / step.seconds, step.exposed_s(pace) / step.seconds
    effort = computing * job.speed(host, gpu)
    return (
        round(model.clock_mhz * clock_share / 15 - is_hot * rng.randrange(3)) * 15,  # clocks move in steps of 15 MHz
        round(rng.gauss(88 if is_hot else 38 + 30 * effort, 1)),
        min(100, round(100 * (computing + waiting) + rng.gauss(0, 1))),  # a collective that waits counts as use
        _THERMAL_SLOWDOWN if is_hot else 0,
        f"{model.power_w * (0.18 + 0.72 * effort) * rng.gauss(1, 0.02):.6f}",
        round(1024 * memory_gb(job.knobs, job.sequences(model))),
        f"{(0.92 * computing + _NCCL_SM_SHARE * waiting) * rng.gauss(1, 0.01):.6f}",
    )
