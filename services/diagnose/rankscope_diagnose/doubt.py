"""The verdict where no rule names a cause, and what to collect where the evidence is thin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rankscope_catalog.causes import CAUSES
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.split import split
from rankscope_diagnose.model.waits import timed_out, waiting_ranks
from rankscope_diagnose.slow_doubt import reservation, slow_for_no_known_reason, what_shows_slowness
from rankscope_report.words import counted, duration, numbered
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.job import Exit, Member, Milestone
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Confidence, Input

_MAY_BE_A_HANG = (Cause.INCONCLUSIVE, Cause.RANK_STALLED, Cause.COLLECTIVE_MISMATCH)
_JOB_OUTPUT = "Add the job's own output, stdout and stderr, from every node."
_KERNEL_LOGS = "Add each host's kernel log as HOST/dmesg.txt: dmesg --time-format iso"
_FLIGHT_RECORDER = (
    "Run with TORCH_NCCL_DUMP_ON_TIMEOUT=1 TORCH_FR_BUFFER_SIZE=2000 (before PyTorch 2.8, "
    "TORCH_NCCL_TRACE_BUFFER_SIZE=2000), and add the dump of every rank."
)
_NCCL_DEBUG = "Run with NCCL_DEBUG=INFO, which ties each rank to its host and GPU."
_RAS_AGAIN = "Query RAS again a minute later, since counts differ in a healthy job too: ncclras -v"
_STACKS = "While it hangs, add the stack of each rank: py-spy dump --pid PID"


@dataclass(frozen=True, slots=True)
class Outcome:
    cause: Cause
    confidence: Confidence
    summary: str
    evidence: Sequence[Place] = ()


def without_a_cause(job: Job, inputs: Sequence[Input]) -> Outcome:
    course = job.course
    if course.failed:
        first = (timed_out(job) or course.troubles)[0]
        return Outcome(Cause.INCONCLUSIVE, Confidence.LOW, _why_undecided(job), [first.at])
    if slow := slow_for_no_known_reason(job):
        return Outcome(Cause.INCONCLUSIVE, Confidence.LOW, *slow)
    outcome = _how_it_ended(job, inputs)
    if outcome.cause is Cause.HEALTHY and (loss := reservation(job)):
        return replace(outcome, confidence=Confidence.MEDIUM, summary=f"{outcome.summary}, though {loss}")
    return outcome


def _how_it_ended(job: Job, inputs: Sequence[Input]) -> Outcome:
    course = job.course
    steps = course.steps[-1] if course.steps else None
    progress = f" to step {steps.last_step:,}" if steps and steps.last_step is not None else ""
    if course.finish:
        unread = (state for state in inputs if state.state != "read")
        whole = course.steps and all(map(job.hosts.collected.needs_no_reader, unread))
        evidence = [place for place in (course.last_progress, course.finish) if place]
        summary = f"the job ran{progress} and finished" + (
            ", after an earlier attempt had ended badly" if job.earlier.of(Exit) else ""
        )
        return Outcome(Cause.HEALTHY, Confidence.HIGH if whole else Confidence.MEDIUM, summary, evidence)
    exited = next((milestone.end for milestone in job.of(Milestone) if milestone.what == "exited"), None)
    if steps and exited and not job.of(Exit) and not job.timeline.before(exited, steps.end):
        summary = f"the job ran{progress}, and its processes exited by themselves with no error"
        return Outcome(Cause.HEALTHY, Confidence.MEDIUM, summary, [steps.end, exited])
    if steps and all(series.serving for series in course.steps):
        summary = "the server was answering requests when its log ends"
        return Outcome(Cause.HEALTHY, Confidence.MEDIUM, summary, [steps.end])
    if steps:
        summary = f"the job ran{progress}, and its log stops there with no error: it may be running, hung or killed"
        return Outcome(Cause.INCONCLUSIVE, Confidence.LOW, summary, [steps.end])
    if (parts := split(job)) and parts.compute and parts.compute.samples > 1 and parts.other_s < parts.step_s / 4:
        summary = "the profiled steps show no bottleneck"
        return Outcome(Cause.HEALTHY, Confidence.MEDIUM, summary, [parts.compute.at])
    if any(state.formats for state in inputs):
        summary = "the evidence shows no fault, and does not show how the job ended"
    else:
        summary = f"nothing was recognised in {counted(len(inputs), 'file')}"
    return Outcome(Cause.INCONCLUSIVE, Confidence.LOW, summary)


def is_slow(job: Job, cause: Cause) -> bool:
    is_undecided = cause is Cause.INCONCLUSIVE and bool(slow_for_no_known_reason(job))
    return not job.course.failed and (CAUSES[cause].group == "speed" or is_undecided)


def _why_snapshots_do_not_decide(job: Job) -> str | None:
    dumps, world_size = job.snapshots.dumps, job.roster.world_size or 0
    if not job.snapshots.sign or (job.course.troubles[0] is not job.snapshots.sign and not timed_out(job)):
        return None
    if 0 < len(dumps) < world_size:
        return f"ranks wait in a collective, and the dumps of {counted(world_size - len(dumps), 'rank')} are missing"
    full = [one for one in job.snapshots.of_dumps.blockages if not one.absent]
    if full:
        return f"no rank is missing from {full[0].what}, yet it did not finish: a link or a GPU may be stuck"
    return "ranks wait in a collective, and the evidence does not show for whom"


def _why_undecided(job: Job) -> str:
    if why := _why_snapshots_do_not_decide(job):
        return why
    if not timed_out(job):
        if silence_s := job.course.silence_before(job.course.troubles[0].at):
            return f"the job logged no step for {duration(silence_s)} before it was ended, so it seems to have hung"
        if job.errors(Sign.PEER_GONE):
            return "a peer went away, and the evidence does not show which one failed first, or why"
        if job.errors(Sign.TERMINATED) and not job.course.exits:
            return "the job was told to stop, and the evidence does not show by whom"
        return "the job failed, and the evidence does not show why"
    waiting, world_size = waiting_ranks(job), job.roster.world_size
    if world_size and len(waiting) >= world_size:
        return f"all {world_size:,} ranks wait in a collective, so no rank is missing: a link or a GPU may be stuck"
    who = numbered("rank", waiting) if waiting else "a rank"
    return f"{who} timed out, and the evidence does not show what the other ranks were doing"


def what_to_collect(job: Job, inputs: Sequence[Input], cause: Cause) -> list[str]:
    if is_slow(job, cause):
        return what_shows_slowness(job, cause)
    formats = {name for state in inputs for name in state.formats}
    hung = bool(timed_out(job)) or (bool(job.course.steps) and not job.course.failed and not job.course.finish)
    hung = (hung or bool(job.snapshots.sign)) and cause in _MAY_BE_A_HANG
    reports = job.snapshots.reports
    world_size = job.roster.world_size
    lacks_ranks = not world_size or len(job.roster.workers) - len(job.roster.adopted) < world_size
    wanted = (
        (_JOB_OUTPUT, lacks_ranks and not job.hosts.collected.has_all_output(inputs, world_size)),
        (_KERNEL_LOGS, "kernel-log" not in formats),
        (_FLIGHT_RECORDER, hung and "flight-recorder" not in formats),
        (_STACKS, hung and len(job.snapshots.stacks) < (world_size or 2)),
        (_RAS_AGAIN, len(reports) == 1 and reports[0].count == 1 and bool(reports[0].lags)),
        (_NCCL_DEBUG, job.course.failed and not job.of(Member)),
    )
    return [action for action, is_wanted in wanted if is_wanted]
