"""Memory, limits and storage."""

import errno
import re
from collections.abc import Iterator, Sequence

from rankscope_diagnose import blame
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.rule import Suspect, Weight, rule, with_caveat
from rankscope_diagnose.sources.accounting import killed_for_memory
from rankscope_diagnose.sources.exits import SIGBUS, SIGKILL, deaths, killed_by
from rankscope_diagnose.sources.job_output import job_errors, named_hosts
from rankscope_diagnose.sources.kubernetes import cluster_reports, with_sign
from rankscope_diagnose.sources.node_logs import Report, at_most_medium, events, node_faults
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.job import Error
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Confidence, Culprit

# What the processes of a job that raises Python's exceptions call themselves: python3, pt_data_worker, ray::Train
_OF_A_JOB = re.compile(r"(?i)py|^pt_|torch|ray|vllm|sglang|deepspeed|accelerate|train|worker")


def _victims(job: Job, errors: Sequence[Error]) -> list[Culprit]:
    """The scheduler only counts the kills. The launcher saw whom they hit."""
    killed = [job.roster.locate(end) for end in killed_by(job, SIGKILL)]
    return blame.distinct([*killed, *named_hosts(job, errors)])


def _hit_another_program(job: Job, kill: Report) -> bool:
    if not kill.process or _OF_A_JOB.search(kill.process) or job.roster.with_pid(job.node_of(kill), kill.pid):
        return False
    return any(error.uncaught for error in job.errors(Sign.EXCEPTION)) and not killed_by(job, SIGKILL)


@rule(Cause.GPU_OUT_OF_MEMORY)
def device_memory_ran_out(job: Job) -> Iterator[Suspect]:
    """PyTorch, NCCL, cuBLAS, XLA or an inference server could not allocate memory on a GPU.

    Not this when the program caught the error and went on, as a search for the largest batch does.
    """
    yield from job_errors(job, Sign.DEVICE_OUT_OF_MEMORY, "{who} ran out of GPU memory")


@rule(Cause.HOST_OUT_OF_MEMORY)
def host_memory_ran_out(job: Job) -> Iterator[Suspect]:
    """The kernel, a cgroup, Slurm, Kubernetes or Ray killed a process for memory, or an allocation on the host failed.

    Not this when all that is known is a SIGKILL or exit code 137: anyone can send that. Nor when the kernel killed
    another program, and the job ended in an exception of its own.
    """
    kills, claim = events(job, Sign.OOM_KILL), "an out-of-memory killer ended {who}{when}"
    of_others = {kill for kill in kills if _hit_another_program(job, kill)}
    yield from node_faults(job, [kill for kill in kills if kill not in of_others], claim)
    yield from map(at_most_medium, node_faults(job, [kill for kill in kills if kill in of_others], claim, Weight.HINT))
    yield from job_errors(
        job,
        Sign.OOM_KILL,
        "the job lost a process{where} for lack of host memory",
        weight=Weight.FAULT,
        locate=_victims,
        certain=True,
        reported_late=True,
    )
    yield from killed_for_memory(job)
    yield from job_errors(job, Sign.HOST_OUT_OF_MEMORY, "{who} could not allocate host memory: {message}")
    yield from cluster_reports(
        job, with_sign(job, Sign.OOM_KILL), "the kernel killed {who} at the memory limit", Weight.FAULT
    )
    yield from cluster_reports(job, with_sign(job, Sign.HOST_OUT_OF_MEMORY), "Kubernetes evicted {who}: {message}")


@rule(Cause.SHARED_MEMORY_EXHAUSTED)
def shared_memory_ran_out(job: Job) -> Iterator[Suspect]:
    """`/dev/shm` is too small for NCCL or the data loader's workers. Containers get 64 MB unless told otherwise.

    A bare SIGBUS counts with low confidence, since a mapped file that was cut short also gives one.

    Not this when the full file system is a disk.
    """
    yield from job_errors(job, Sign.SHARED_MEMORY_FULL, "{who} ran out of shared memory (/dev/shm)", certain=True)
    claim, guess = "{who} died of a bus error", ", which most often means that /dev/shm is full"
    printed = job_errors(job, Sign.BUS_ERROR, claim, weight=Weight.DEATH, confidence=Confidence.LOW, certain=True)
    yield from with_caveat(guess, [*printed, *deaths(job, killed_by(job, SIGBUS), claim, Weight.DEATH, Confidence.LOW)])
    yield from cluster_reports(
        job, with_sign(job, Sign.SHARED_MEMORY_FULL), "{who} ran out of shared memory: {message}"
    )


@rule(Cause.MEMLOCK_LIMIT)
def memory_cannot_be_pinned(job: Job) -> Iterator[Suspect]:
    """RDMA could not register memory, because the limit on locked memory (`ulimit -l`) is too low.

    Not this when registration fails with another error than "Cannot allocate memory".
    """
    yield from job_errors(
        job,
        Sign.CANNOT_PIN_MEMORY,
        "{who} could not pin memory for RDMA: {message}",
        warning_explains=(Sign.RDMA_SETUP_FAILED,),
    )


@rule(Cause.PROCESS_LIMIT)
def process_limit_reached(job: Job) -> Iterator[Suspect]:
    """A process ran out of file descriptors, or could not start a thread or a child.

    Not this when the message is a warning that the job went on after.
    """
    yield from job_errors(job, Sign.TOO_MANY_FILES, "{who} ran out of file descriptors: {message}")
    yield from job_errors(job, Sign.TOO_MANY_THREADS, "{who} could not start a thread or a process: {message}")


@rule(Cause.DISK_FULL)
def disk_filled_up(job: Job) -> Iterator[Suspect]:
    """A write failed for lack of space or quota. `torch.save` hides the reason, so its failure counts for less.

    Not this when the path is under `/dev/shm`.
    """
    yield from job_errors(job, Sign.NO_SPACE, "{who} ran out of disk space or quota: {message}")
    claim = "{who} could not finish writing a file, most often for lack of space or quota: {message}"
    yield from job_errors(job, Sign.WRITE_FAILED, claim, weight=Weight.INDIRECT, confidence=Confidence.MEDIUM)
    yield from cluster_reports(job, with_sign(job, Sign.NO_SPACE), "{who} ran out of disk space: {message}")


@rule(Cause.STORAGE_ERROR)
def storage_failed(job: Job) -> Iterator[Suspect]:
    """A read or write failed with an I/O error or a stale handle, a file is corrupt, or a mount stopped answering.

    Not this when a file is merely missing: that is the program's or its user's error.
    """
    yield from job_errors(job, Sign.STORAGE_FAULT, "storage failed under {who}: {message}")
    claim = "{who} read a corrupt or incomplete file: {message}"
    yield from job_errors(job, Sign.CORRUPT_FILE, claim, weight=Weight.DEATH, confidence=Confidence.MEDIUM)
    yield from node_faults(
        job, events(job, Sign.BLOCKED_ON_STORAGE), "{who} hung in the file system{when}", Weight.DEATH
    )
    # A mapped file on a failed disk gives a bus error, and an evicted client almost any errno but "no such file".
    explained = list(job.errors(Sign.BUS_ERROR, Sign.SHARED_MEMORY_FULL, Sign.WRITE_FAILED))
    explained += [error for error in job.errors(Sign.EXCEPTION) if error.errno not in (None, errno.ENOENT)]
    weight = Weight.FAULT if explained else Weight.INDIRECT
    yield from map(
        at_most_medium, node_faults(job, events(job, Sign.STORAGE_FAULT), "storage failed{where}{when}", weight)
    )
