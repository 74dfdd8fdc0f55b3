"""Uploads whose cause and culprit are known without asking rankscope: the simulator planted them."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

from rankscope_schemas.simulation import Simulation
from rankscope_simulator.planning import plan
from rankscope_simulator.scenarios import SCENARIOS
from rankscope_simulator.simulate import write_evidence

Culprit = tuple[int, str, int]  # rank, host and GPU

_EXAMPLE = Path(__file__).parents[2] / "examples" / "gpu-lost"
_DISTINCT = 100  # further runs have the same files again
_SHAPES = ((4, 2), (5, 2), (8, 2), (8, 4))  # GPUs and nodes
_LARGE_SHAPE, _LARGE_EVERY = (64, 8), 10  # its facts go to a blob of several chunks
_HUGE_SHAPE, _HUGE_AT = (1024, 128), 51  # several batches of facts, which diagnose takes in its other lane


@dataclass(frozen=True)
class Job:
    name: str  # of its run, and its Idempotency-Key
    cause: str
    culprit: Culprit | None  # None where no one rank is at fault
    folder: Path

    def files(self) -> dict[str, bytes]:
        paths = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}


def write_jobs(count: int, seed: int, folder: Path) -> list[Job]:
    chance = random.Random(seed)
    jobs = [_job(number, chance, folder) for number in range(min(count, _DISTINCT))]
    return [replace(jobs[number % _DISTINCT], name=f"drill-{number}") for number in range(count)]


def _job(number: int, chance: random.Random, folder: Path) -> Job:
    name = f"drill-{number}"
    if number % _LARGE_EVERY == 0:
        return Job(name, "gpu_lost", (6, "node07", 2), _EXAMPLE)
    scenario, (gpus, nodes) = chance.choice(list(SCENARIOS)), chance.choice(_SHAPES)
    if number == _HUGE_AT:
        scenario, (gpus, nodes) = "gpu_lost", _HUGE_SHAPE
    elif number % _LARGE_EVERY == 1:
        gpus, nodes = _LARGE_SHAPE
    simulation = Simulation(scenario=scenario, gpus=gpus, nodes=nodes, seed=chance.randrange(10**6))
    write_evidence(simulation, folder / name)
    fault = plan(simulation).fault
    return Job(name, scenario, (fault.rank, fault.host.name, fault.gpu) if fault else None, folder / name)
