"""The Designer: what was missing or unreadable in the job's own output."""

import re
from collections.abc import Iterator

from rankscope_advisor.council.case import Case, Said, nothing
from rankscope_report.impact import span
from rankscope_report.outline import location
from rankscope_report.words import counted, listing
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Role

_MOST_POINTS = 3
# 9%|██▊   | 280000/2969526 [29:55<4:48:08, 155.57 examples/s][E ProcessGroupNCCL.cpp:475] [Rank 2] Watchdog caught
_AFTER_A_BAR = re.compile(r"\d\d<[\d:?]+, [^\]]{1,80}\] ?\S.{20}")
# [rank0]: Traceback (most recent[rank3]: RuntimeError: CUDA error
_TWO_RANKS = re.compile(r"\[rank(\d+)\]:.*\[rank(?!\1\])\d+\]:")
_NODE_LOGS = {"kernel-log", "fabric-manager", "ipmi-sel"}
_JOB_LOGS = {"nccl", "torchrun", "training-steps", "pytorch-watchdog", "launcher"}
_NO_ECHO = ("stopped_by_launcher", "left_waiting")  # the one misleads nobody, and the other is read from dumps
_STACKS_TELL = (Cause.RANK_STALLED, Cause.COLLECTIVE_MISMATCH, Cause.INCONCLUSIVE)
# A run this short has no checkpoint to log.
_STEPS_BEFORE_A_SAVE = 1000
_TIMERS = {
    Cause.DATALOADER_BOTTLENECK: "the wait for data",
    Cause.STORAGE_IO: "the time in reads and saves",
    Cause.STRAGGLER: "the slowest rank and its compute time",
    Cause.GPU_THROTTLED: "the slowest rank and its GPU's clock",
    Cause.COLLECTIVE_INEFFICIENCY: "the time in collectives",
    Cause.NETWORK_SATURATION: "the time in collectives",
    Cause.TOPOLOGY_MISMATCH: "the time in collectives",
}


def opinion(case: Case) -> Said:
    run = case.run
    read = listing([state.file for state in run.inputs], most=3) or "the evidence"
    if not run.job.has_output:
        return nothing("the evidence holds none of a job's own output", f"No step, error or rank's line is in {read}.")
    points = [*_unreadable(case), *_misleading(case), *_missing(case)][:_MOST_POINTS]
    if not points:
        return nothing("the output says who and when", f"Every rank's host, and the times, can be read from {read}.")
    return Said(" ".join(point.advice for point in points), " ".join(point.because for point in points))


def _unreadable(case: Case) -> Iterator[Said]:
    lines = [*case.run.verdict.evidence, *(line for found in case.run.findings for line in found.evidence)]
    if glued := next((line for line in lines if _AFTER_A_BAR.search(line.text)), None):
        yield Said("Switch progress bars off in batch jobs.", f"At {location(glued)} a message is glued to a bar.")
    if mixed := next((line for line in lines if _TWO_RANKS.search(line.text)), None):
        yield Said("Give each rank a log file of its own.", f"At {location(mixed)} two ranks wrote into one line.")
    if broken := [state for state in case.run.inputs if state.state == "failed"]:
        yield Said(
            f"Let {listing([state.file for state in broken], most=2)} be written and copied to the end.",
            f"{counted(len(broken), 'file')} could not be read ({broken[0].reason}).",
        )


def _misleading(case: Case) -> Iterator[Said]:
    run, job = case.run, case.run.job
    if not run.verdict.evidence or case.cause is Cause.HEALTHY:
        return
    source = next((state for state in run.inputs if state.file == run.verdict.evidence[0].file), None)
    formats = set(source.formats if source else ())
    has_timers = any("training-timers" in state.formats for state in run.inputs)
    echo = next((f for f in run.findings if f.role is Role.SYMPTOM and f.cause is None and f.evidence), None)
    if job.failed and formats & _NODE_LOGS and not formats & _JOB_LOGS:
        shown = f", while the job says: {echo.summary[:-1]} ({location(echo.evidence[0])})" if echo else ""
        yield Said(
            "When the job fails, copy each host's new kernel and service messages into its output.",
            f"The cause stands in {case.source}{shown}.",
        )
    elif echo and echo.count > 1 and run.verdict.culprits and echo.rule not in _NO_ECHO:
        yield Said(
            "End the output with one line that names the rank at fault.",
            f"Its echo can be taken for the cause: {echo.summary[:-1]} ({location(echo.evidence[0])}).",
        )
    elif not job.failed and case.cause in _TIMERS and not has_timers and job.last_step is not None:
        yield Said(
            f"Print {_TIMERS[case.cause]} on each step line.", f"It took {case.source} to see where the step goes."
        )
    has_stacks = any({"flight-recorder", "py-spy", "faulthandler"} & set(state.formats) for state in run.inputs)
    if job.times.hung_s and not has_stacks and case.cause in _STACKS_TELL:
        yield Said(
            "Have every rank print its stack when a step is overdue (faulthandler.dump_traceback_later).",
            f"It hung for {span(job.times.hung_s)}, and left no stack or flight recorder dump.",
        )


def _missing(case: Case) -> Iterator[Said]:
    job = case.run.job
    if not job.started_at:
        yield Said("Put a time on every line.", "No line that was read has a time stamp.")
    elif job.started_at.startswith("--"):
        yield Said("Stamp lines in ISO 8601.", f"Stamps have no year or zone ({job.started_at[2:].replace('T', ' ')}).")
    size = job.world_size or job.ranks_seen
    if not size or job.ranks_on_hosts < size:
        placed = f"Only {job.ranks_on_hosts:,} of {'' if job.world_size else 'at least '}{counted(size, 'rank')}"
        yield Said(
            "Have each rank print its number, host and GPU at start.",
            f"{placed if job.ranks_on_hosts else 'No rank'} can be tied to a host.",
        )
    elif not job.world_size:
        yield Said("Print the job's size at start.", f"{counted(size, 'rank')} can be seen, and there may be more.")
    if (job.last_step or 0) >= _STEPS_BEFORE_A_SAVE and job.failed and not job.last_checkpoint:
        yield Said("Log each finished save, with its step and path.", f"By step {job.last_step:,} none is logged.")
    if job.last_step is not None and case.run.metrics.step_time_s is None:
        yield Said("Print the step's time on each step line.", f"No pace can be read by step {job.last_step:,}.")
    if case.cause is Cause.VERSION_MISMATCH and not job.versions:
        yield Said("Print the driver's and the libraries' versions at start.", "The output names no version.")
