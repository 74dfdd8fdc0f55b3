"""What a report says of the job itself: where it ran, how far it got, and with what."""

import re
from collections.abc import Iterable
from typing import Literal

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.pace import pace
from rankscope_diagnose.sources import probes
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.job import Exit, Member, Milestone, Setting, Steps, Transport
from rankscope_schemas.facts.kubernetes import ClusterEvent, PodStatus
from rankscope_schemas.facts.network import Probe
from rankscope_schemas.facts.node import GpuSeen, NodeEvent, Xid
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Evidence, JobSummary, JobTimes, Moment

# iteration 500 to /ckpt/gpt      global_step500      out/checkpoint-500
SAVED_STEP = re.compile(r"(?:^iteration |global_step|/checkpoint-)(\d{1,12})\b")


def summarise(job: Job, moments: Iterable[tuple[Place, str]], *, slow: bool) -> JobSummary:
    course, timeline = job.course, job.timeline
    settings = job.of(Setting)
    versions = {setting.name: setting.value for setting in settings if setting.group == "version"}
    job_id = job.setting("slurm_job_id")
    reports: list[PodStatus | ClusterEvent] = [*job.of(PodStatus), *job.of(ClusterEvent)]
    namespaces = {report.namespace for report in reports} - {None}
    steps = [series.last_step for series in course.steps or job.earlier.of(Steps) if series.last_step is not None]
    checkpoint = last_checkpoint(job)

    moments = [*moments, *([(course.last_progress, "The last step.")] if course.last_progress else [])]
    moments += [(checkpoint.end, "The last checkpoint.")] if checkpoint else []
    drilled = _simulated_faults(job)
    dated = sorted((seconds, what) for place, what in moments if (seconds := timeline.seconds(place)) is not None)
    return JobSummary(
        scheduler=_scheduler(job),
        job_id=record.job_id if (record := job.accounting.record) else job_id.value if job_id else None,
        namespace=namespaces.pop() if len(namespaces) == 1 else None,
        gpu_vendor="amd" if _shows_amd(job, versions) else "nvidia" if _shows_nvidia(job, versions) else None,
        world_size=job.roster.world_size,
        hosts=job.roster.hosts,
        started_at=None if course.first_seen_s is None else timeline.iso(course.first_seen_s),
        ended_at=None if course.last_seen_s is None else timeline.iso(course.last_seen_s),
        utc_offset_s=timeline.utc_offset_s,
        last_step=steps[-1] if steps else None,
        last_checkpoint=checkpoint.detail if checkpoint else None,
        versions=versions,
        variables={setting.name: setting.value for setting in settings if setting.group == "variable"},
        timeline=[Moment(time=timeline.iso(seconds), what=what) for seconds, what in dated],
        transport=_transport(job),
        slow=slow,
        simulated=bool(drilled) or _is_from_simulator(job),
        simulated_faults=drilled,
        failed=course.failed,
        ranks_seen=max(job.roster.workers, default=-1) + 1,
        ranks_on_hosts=sum(bool(worker.host) for worker in job.roster.workers.values()),
        has_output=bool(course.steps or course.errors or course.timeouts or job.of(Member) or job.of(Transport)),
        times=JobTimes(
            logged_s=_logged_s(job),
            stepping_s=_stepping_s(job),
            unsaved_s=_unsaved_s(job, checkpoint) if checkpoint else None,
            hung_s=_hung_s(job),
        ),
        frames=_frames(job, {place for place, _ in moments}),
    )


def last_checkpoint(job: Job) -> Milestone | None:
    checkpoints = [m for m in (*job.earlier.of(Milestone), *job.of(Milestone)) if m.what == "checkpoint" and m.detail]
    return max(reversed(checkpoints), key=lambda m: job.timeline.span(m.end).earliest, default=None)


def _is_from_simulator(job: Job) -> bool:
    """A probe's drill leaves the same mark, on the line of its fault."""
    drills = {fault.at for probe in job.rotation.facts.of(Probe) for fault in probe.faults}
    return any(mark.name == "simulated" and mark.at not in drills for mark in job.rotation.facts.of(Setting))


def _simulated_faults(job: Job) -> list[Evidence]:
    drills = {fault.at for probe in job.of(Probe) for fault in probe.faults if fault.simulated}
    suspects = (*probes.slow_nodes(job), *probes.slow_links(job), *probes.silent_nodes(job)) if drills else ()
    places = [place for suspect in suspects if not suspect.dismissed for place in suspect.evidence if place in drills]
    return [Evidence(file=at.file, line=at.line, text=at.text) for at in map(job.rotation.original, places)]


def _frames(job: Job, told: set[Place]) -> dict[str, str]:
    raised = ((job.rotation.original(e.at), e.frame) for e in job.course.errors if e.frame and e.at in told)
    return {f"{at.file}:{at.line}": frame for at, frame in raised}


def _logged_s(job: Job) -> float | None:
    first_s, last_s = job.course.first_seen_s, job.course.last_seen_s
    return None if first_s is None or last_s is None else round(last_s - first_s, 3)


def _stepping_s(job: Job) -> float | None:
    """Of the longest series: other ranks repeat it, and between two series the job may not have run."""
    step_s, seconds = pace(job).step_s, job.timeline.seconds

    def length_s(series: Steps) -> float:
        if (first_s := seconds(series.at)) is not None and (last_s := seconds(series.end)) is not None:
            return last_s - first_s
        if series.first_step is None or series.last_step is None:
            return 0
        return (series.last_step - series.first_step) * (step_s or 0)

    return round(max([0, *map(length_s, job.course.steps)]), 3) or None


def _unsaved_s(job: Job, checkpoint: Milestone) -> float | None:
    """By the stamps of both lines, else by their step numbers, else the least that their neighbours' stamps allow."""
    if not (last := job.course.last_progress):
        return None
    if checkpoint not in job.of(Milestone):
        return _stepping_s(job)  # an earlier attempt saved it
    if job.timeline.before(last, checkpoint.end):
        return 0
    saved, step_s = SAVED_STEP.search(checkpoint.detail or ""), pace(job).step_s
    reached = next(series.last_step for series in job.course.steps if series.end == last) or 0
    is_stamped = None not in (job.timeline.seconds(last), job.timeline.seconds(checkpoint.end))
    if not is_stamped and saved and step_s and reached >= int(saved[1]):
        return round((reached - int(saved[1])) * step_s, 3)
    gap_s = job.timeline.span(last).earliest - job.timeline.latest(checkpoint.end)
    return round(max(0, gap_s), 3) if is_stamped or gap_s > 0 else None


def _hung_s(job: Job) -> float | None:
    course = job.course
    waited_s = max((timeout.waited_s or 0 for timeout in course.timeouts), default=0)
    return waited_s or (course.silence_before(course.troubles[0].at) if course.troubles else None)


def _scheduler(job: Job) -> Literal["slurm", "kubernetes"] | None:
    if job.accounting.record or job.setting("slurm_job_id") or any(end.launcher == "srun" for end in job.of(Exit)):
        return "slurm"
    return "kubernetes" if job.of(ClusterEvent) or any(fact.origin.pod for fact in job.facts.speakers) else None


def _transport(job: Job) -> str | None:
    used = [transport for transport in job.of(Transport) if transport.in_use]
    direct = {transport.network for transport in used if transport.gpudirect}
    networks = sorted({transport.network for transport in used})
    return ", ".join(f"{name} with GPUDirect" if name in direct else name for name in networks) or None


def _shows_amd(job: Job, versions: dict[str, str]) -> bool:
    only_amdgpu_resets = any(event.sign is Sign.GPU_RESET for event in job.of(NodeEvent))
    return bool({"rccl", "hip"} & set(versions)) or only_amdgpu_resets


def _shows_nvidia(job: Job, versions: dict[str, str]) -> bool:
    return "cuda" in versions or bool(job.of(Xid)) or any("NVIDIA" in (seen.model or "") for seen in job.of(GpuSeen))
