"""Tells what kind of command it is, and so how it is spread over a job's nodes and processes."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import PurePath
from typing import NamedTuple

from rankscope_tools.errors import ToolError
from rankscope_tools.launch.options import SWITCHES, key_of, value_of
from rankscope_tools.launch.record import Job

TORCHRUN_SIZES = {"nodes": "nnodes", "procs_per_node": "nproc_per_node"}
_TORCHRUN = ("torchrun", "torch.distributed.run", "torch.distributed.launch")
# all_reduce_perf      sendrecv_perf_mpi
_NCCL_TEST = re.compile(
    r"(?:all_?(?:reduce|gather|toallv?)|broadcast|reduce(?:_scatter)?|scatter|gather|sendrecv|hypercube)_perf(?:_mpi)?"
)
_MPI_COUNTS = ("n", "np", "N", "npernode", "ppn")


class Kind(Enum):
    TORCHRUN = auto()
    MPIRUN = auto()
    SRUN = auto()
    NCCL_TEST = auto()
    OTHER = auto()


class Spread(NamedTuple):
    words: list[str]
    on_each_node: bool  # or else once, and it starts its own processes on the others
    procs_per_node: int


def kind_of(command: Sequence[str]) -> Kind:
    return _program(command)[0]


def nodes_in(command: Sequence[str]) -> int | None:
    """As many as the command itself asks for."""
    count = value_of(command, "nnodes") if kind_of(command) is Kind.TORCHRUN else None
    return int(count) if count and count.isdecimal() else None


def spread(job: Job) -> Spread:
    """Raises `ToolError` for what cannot work, and for a setting that would do nothing."""
    kind, at = _program(job.command)
    before, program, after = job.command[:at], job.command[at], job.command[at + 1 :]
    procs = job.procs_per_node or job.gpus_per_node or 1
    _check(job, kind)
    if kind is Kind.TORCHRUN:
        own = value_of(after, "nproc_per_node") or ""
        binding = ["--numa-binding=node"] if job.placement == "near" else []
        return Spread([*before, program, *binding, *after], True, int(own) if own.isdecimal() else procs)
    if kind is Kind.NCCL_TEST and job.nodes == 1 and not job.procs_per_node:
        gpus = ["-g", str(procs)] if job.gpus_per_node and not value_of(after, "g", "ngpus", "t", "nthreads") else []
        return Spread([*job.command, *gpus], True, 1)
    if kind is Kind.NCCL_TEST:
        if not job.procs_per_node and (each := value_of(after, "g", "ngpus") or "").isdecimal():
            procs = max(procs // max(int(each), 1), 1)
        return Spread([*before, "mpirun", "-n", str(job.nodes * procs), program, *after], False, procs)
    if kind is Kind.MPIRUN:
        return _spread_mpirun(job, at, procs)
    return Spread(job.command, kind is Kind.OTHER, procs)


def _spread_mpirun(job: Job, at: int, procs: int) -> Spread:
    words, is_sized = job.command, job.procs_per_node or job.gpus_per_node
    # The program's own options, such as nccl-tests' -n, follow the first path or test.
    end = next((i for i in range(at + 1, len(words)) if _is_mpi_program(words[i], words[i - 1])), len(words))
    own = words[at:end]
    if (count := value_of(own, "n", "np") or "").isdecimal():
        if job.procs_per_node and int(count) != job.nodes * procs:
            raise ToolError(f"the command starts {count} processes, and launch was asked for {job.nodes * procs}")
        return Spread(words, False, -(-int(count) // job.nodes) or 1)
    if is_sized and value_of(own, *_MPI_COUNTS) is None:
        words = [*words[: at + 1], "-n", str(job.nodes * procs), *words[at + 1 :]]
    return Spread(words, False, procs)


def _is_mpi_program(word: str, before: str) -> bool:
    is_value = before.startswith("-") and "=" not in before and key_of(before) not in SWITCHES
    is_plain = not word.startswith("-") and not is_value and "=" not in word
    return bool(_NCCL_TEST.fullmatch(PurePath(word).name)) or (is_plain and ("/" in word or word.startswith("python")))


def _program(command: Sequence[str]) -> tuple[Kind, int]:
    """The first that is known, since `env`, `python -m` or a container's runtime may come before it."""
    for at, word in enumerate(command):
        name = PurePath(word).name
        if name in _TORCHRUN:
            return Kind.TORCHRUN, at
        if name.partition(".")[0] in ("mpirun", "mpiexec"):
            return Kind.MPIRUN, at
        if name == "srun":
            return Kind.SRUN, at
        if _NCCL_TEST.fullmatch(name):
            return Kind.NCCL_TEST, at
    return Kind.OTHER, 0


def _check(job: Job, kind: Kind) -> None:
    if job.on == "local" and (job.nodes > 1 or job.exclude):
        raise ToolError("a local job has this one node: more nodes, or others, need --on slurm or --on kubernetes")
    if job.on != "kubernetes" and (job.image or job.namespace):
        raise ToolError("--image and --namespace go with --on kubernetes")
    if job.on == "kubernetes":
        _check_for_kubernetes(job, kind)
    if job.placement == "near" and (kind is not Kind.TORCHRUN or value_of(job.command, "numa_binding")):
        raise ToolError("placement=near adds torchrun's --numa-binding; for this command, set its own binding option")
    if kind is not Kind.TORCHRUN:
        return
    if job.nodes > 1 and "--standalone" in job.command:
        raise ToolError(f"torchrun --standalone would run {job.nodes} separate jobs: leave it out")
    for field, key in TORCHRUN_SIZES.items():
        own, asked = value_of(job.command, key) or "", getattr(job, field)
        if own.isdecimal() and asked and int(own) != asked and (job.on, field) != ("local", "nodes"):
            raise ToolError(f"the command has {key}={own}, and launch was asked for {field}={asked}")


def _check_for_kubernetes(job: Job, kind: Kind) -> None:
    if not job.image:
        raise ToolError("--on kubernetes needs --image")
    if job.add:
        raise ToolError("--add cannot reach the files in a pod")
    if kind is Kind.SRUN:
        raise ToolError("srun needs --on slurm")
    if job.nodes > 1 and kind in (Kind.MPIRUN, Kind.NCCL_TEST):
        raise ToolError("MPI across pods needs ssh between them, which a Job lacks: use one node, or the MPI Operator")
