"""Good input for every reader: the labelled corpus, simulated jobs, and a sample of each format that those lack."""

import gzip
import pickle
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

from rankscope_bundle.text import plain
from rankscope_ingest.readers import READERS, WHOLE_FILE_READERS
from rankscope_ingest.scanner import FileScan
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.simulate import write_evidence
from tests.dumps import dump
from tests.labelled import CASES

KINDS = [*READERS, *map(type, WHOLE_FILE_READERS)]
SAMPLES = Path(__file__).parent / "samples"


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder)): gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in paths
    }


def readers_of(name, content):
    """Those that make something of it."""
    if whole := next((reader for reader in WHOLE_FILE_READERS if reader.recognises(name, content[:512])), None):
        return [type(whole)]
    scan = FileScan(name)
    scan.feed(plain(content))
    scan.finish()
    return [kind for kind, its in scan.readings.items() if its.folder or its.recognised or its.reader.recognised]


def by_reader(jobs):
    """For each reader, its seeds: a job's files, and the name of the one that it reads. A job is its files, and those to try."""
    found = defaultdict(list)
    for files, names in jobs:
        for name in names:
            for kind in readers_of(name, files[name]):
                found[kind].append((files, name))
    return found


@cache
def seeds():
    jobs = [*map(_encoded, CASES), *_simulated()]
    return by_reader([*((files, files) for files in jobs), *_samples()])


def _simulated():
    for scenario in ("network_saturation", "gpu_lost"):
        with tempfile.TemporaryDirectory() as folder:
            write_evidence(Simulation(scenario=scenario, gpus=4, nodes=2), Path(folder))
            yield files_in(Path(folder))


def _samples():
    """Each beside a job that ended badly, and one that is only slow, so that the rules look at what it says."""
    samples = files_in(SAMPLES) | {
        "infiniband/mlx5_0/ports/1/state": b"1: DOWN\n",
        "infiniband/mlx5_0/ports/1/counters/symbol_error": b"65535\n",
        "trace_0": pickle.dumps(dump("0:all_reduce", "0:all_gather?", groups={"0": range(2)}), protocol=2),
    }
    for cause in ("link_failure", "network_saturation"):
        job = next(_encoded(case) for case in CASES if case.labels["cause"] == cause)
        for name, content in samples.items():
            yield {f"node1/{name}": content} | job, [f"node1/{name}"]


def _encoded(case):
    return {name: text.encode() for name, text in case.files.items()}
