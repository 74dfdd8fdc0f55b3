"""Makes suspects of the bad states in which tools found GPUs. A tool says how a GPU is, and not since when."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from rankscope_diagnose import blame
from rankscope_diagnose.model.job import Job, Timing
from rankscope_diagnose.rule import Suspect, Weight
from rankscope_diagnose.sources.node_logs import hardware_xids, is_troubled
from rankscope_diagnose.sources.telemetry import is_jobs_gpu, peak, readings
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Fact, Place
from rankscope_schemas.facts.node import Gauge, GpuFault, GpuProblem, GpuSeries
from rankscope_schemas.report import Confidence, Culprit


class Gravity(Enum):
    FATAL = auto()  # no job runs on such a GPU
    BROKEN = auto()  # it needs repair, yet a job may run on it for days
    HISTORY = auto()  # a count of errors that may be older than the job


@dataclass(frozen=True, slots=True)
class State:
    gpu: Culprit
    fact: Fact
    gravity: Gravity


def faults(job: Job, problem: GpuProblem, gravity: Gravity) -> list[State]:
    found = (fault for fault in job.of(GpuFault) if fault.problem is problem)
    return [State(job.locate_gpu(fault, fault.gpu), fault, gravity) for fault in found]


def above_zero(job: Job, gauge: Gauge, gravity: Gravity) -> list[State]:
    found = ((its.gpu, its.gauges[gauge]) for its in readings(job) if gauge in its.gauges)
    return [State(gpu, peak(its), gravity) for gpu, its in found if its.latest]


def slowdown(job: Job, claim: str, confidence: Confidence, evidence: Mapping[Culprit, Sequence[Place]]) -> Suspect:
    """`claim` is a sentence with `{gpu}` to fill."""
    culprits = blame.distinct(evidence)
    return Suspect(
        summary=claim.format(gpu=blame.which_gpus(culprits)),
        weight=Weight.SLOWDOWN,
        confidence=confidence,
        evidence=[place for places in evidence.values() for place in places][:4],
        culprits=blame.narrow(job, culprits),
        count=len(evidence),
    )


def failed_diagnostics(job: Job, problem: GpuProblem, claim: str) -> Iterator[Suspect]:
    """For the problems that slow a GPU down."""
    states = [state for state in faults(job, problem, Gravity.BROKEN) if is_jobs_gpu(job, state.gpu)]
    if states:
        yield slowdown(job, claim, Confidence.MEDIUM, {state.gpu: [state.fact.at] for state in states})


def gpu_states(job: Job, cause: Cause, states: Iterable[State], claim: str) -> Iterator[Suspect]:
    """`claim` is a sentence with `{gpu}` to fill."""
    # One fault leaves other bad states behind it: a lost GPU takes its peers' links down.
    explained = {job.node_of(xid) for its_cause, xid in hardware_xids(job) if its_cause is not cause}
    if cause is not Cause.GPU_LOST:
        explained |= {state.gpu.host for state in faults(job, GpuProblem.LOST, Gravity.FATAL)}
    groups: dict[tuple[Weight, Confidence, str | None], list[State]] = defaultdict(list)
    for state in states:
        weight, confidence = (Weight.HINT, Confidence.LOW) if state.gpu.host in explained else _standing(job, state)
        groups[weight, confidence, _dismissal(job, state)].append(state)
    for (weight, confidence, dismissed), group in groups.items():
        culprits = blame.distinct(state.gpu for state in group)
        doubt = ", though nothing dates that to this job" if confidence is Confidence.LOW and not dismissed else ""
        yield Suspect(
            summary=claim.format(gpu=blame.which_gpus(culprits)) + doubt,
            weight=weight,
            confidence=confidence,
            evidence=[state.fact.at for state in group[:3]],
            culprits=blame.narrow(job, culprits),
            count=len(group),
            dismissed=dismissed,
            vague=True,  # the kernel's own report says more
            reported_late=True,
        )


def _dismissal(job: Job, state: State) -> str | None:
    course = job.course
    if not is_jobs_gpu(job, state.gpu):
        return "The job did not use that GPU."
    if course.finish and not course.failed:
        return "The job finished all the same."
    if course.got_over(state.fact):
        return "The job went on after it."
    if job.timing(state.fact) is Timing.BEFORE:
        return "That was before the job."
    if state.gravity is Gravity.HISTORY and _stood_still(job, state.fact):
        return "The count did not rise while the job ran."
    if state.gravity is Gravity.HISTORY and not is_troubled(job, state.gpu):
        return "The count may be older than the job."
    return None


def _stood_still(job: Job, counter: Fact) -> bool:
    """`collect` takes its first reading as the command starts."""
    collection = job.hosts.collected.holding(counter.at.file)
    if not (collection and collection.has_command and isinstance(counter, GpuSeries)):
        return False
    return counter.count > 1 and counter.low == counter.high


def _standing(job: Job, state: State) -> tuple[Weight, Confidence]:
    is_fatal = state.gravity is Gravity.FATAL
    if not job.course.has_job_output:
        return Weight.DEATH if is_fatal else Weight.INDIRECT, Confidence.MEDIUM
    if not is_troubled(job, state.gpu):
        return (Weight.INDIRECT, Confidence.MEDIUM) if is_fatal else (Weight.HINT, Confidence.LOW)
    if is_fatal:
        return Weight.FAULT, Confidence.HIGH if state.gpu.rank is not None else Confidence.MEDIUM
    if state.gravity is Gravity.HISTORY and state.gpu.rank is None:
        return Weight.HINT, Confidence.LOW
    return Weight.DEATH, Confidence.MEDIUM
