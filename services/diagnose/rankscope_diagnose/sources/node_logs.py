from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from math import inf

from rankscope_catalog.xids import describe_xid, gravest
from rankscope_diagnose import blame
from rankscope_diagnose.model.job import Job, Timing
from rankscope_diagnose.model.waits import silent_ranks
from rankscope_diagnose.rule import Suspect, Weight
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.job import Error
from rankscope_schemas.facts.node import GpuId, NodeEvent, Xid
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Confidence, Culprit

Report = Xid | NodeEvent
# Picks, of the GPUs that reported at once, those to blame.
FindOrigin = Callable[[Job, list[Culprit], list[Xid]], list[Culprit]]

_STALE = {
    Timing.BEFORE: "That was before the job.",
    Timing.AFTER: "That was after the job had ended.",
    Timing.SURVIVED: "It did not stop the job.",
}
# One fault sets off reports on the other GPUs and links of its host; the first few seconds show where it began.
_FIRST_WAVE_S = 2
_GPU_TROUBLE = (Sign.GPU_CALL_FAILED, Sign.GPU_GONE, Sign.GPU_MEMORY_ERROR, Sign.NVLINK_ERROR, Sign.ILLEGAL_ACCESS)
_ABOUT_A_GPU = (Sign.GPU_GONE, Sign.GPU_RESET, Sign.GPU_MEMORY_ERROR, Sign.NVLINK_ERROR, Sign.ILLEGAL_ACCESS)
# The process that such a report names only happened to be running.
_WHOLE_HOST = (Sign.KERNEL_PANIC, Sign.CPU_LOCKUP)


def xids(job: Job, cause: Cause) -> list[Report]:
    def cause_of(xid: Xid) -> Cause | None:
        meaning = describe_xid(xid.caused_by or xid.code, switch=xid.switch)
        # A clean-up line that cites an earlier Xid shows that this one was fatal.
        return meaning.cause if xid.fatal or xid.caused_by or not meaning.only_if_fatal else None

    return [xid for xid in job.of(Xid) if cause_of(xid) is cause]


def hardware_xids(job: Job) -> Iterator[tuple[Cause, Report]]:
    """The hardware faults that may fall in the job's time."""
    for cause in (Cause.GPU_LOST, Cause.GPU_MEMORY_ERROR, Cause.NVLINK_ERROR):
        yield from ((cause, xid) for xid in xids(job, cause) if _timing(job, xid) not in _STALE)


def is_troubled(job: Job, culprit: Culprit) -> bool:
    """Whether a rank on this GPU, or on this host if no rank is known, failed in a GPU call or fell silent."""
    return (culprit.host, culprit.rank) in _troubled(job)


@lru_cache(maxsize=1)
def _troubled(job: Job) -> set[tuple[str | None, int | None]]:
    troubled = [job.roster.locate(error) for error in job.errors(*_GPU_TROUBLE)]
    troubled += [job.roster.workers[rank].culprit for rank in silent_ranks(job) if rank in job.roster.workers]
    return {(culprit.host, rank) for culprit in troubled for rank in (culprit.rank, None)}


def events(job: Job, *signs: Sign) -> list[Report]:
    return [event for event in job.of(NodeEvent) if event.sign in signs]


def node_faults(
    job: Job, reports: Iterable[Report], claim: str, weight: Weight = Weight.FAULT, origin: FindOrigin | None = None
) -> Iterator[Suspect]:
    """One suspect for the reports that fall in the job's time, and one for each reason to set others aside.

    `claim` is a sentence with `{gpu}`, `{who}`, `{where}`, `{when}` and `{xid}` to fill.
    """
    groups: dict[tuple[str | None, Timing], list[Report]] = defaultdict(list)
    for report in reports:
        timing = _timing(job, report)
        stale = "That host is not the job's." if job.is_elsewhere(job.node_of(report)) else _STALE.get(timing)
        groups[stale, timing].append(report)

    for (dismissed, timing), group in groups.items():
        group.sort(
            key=lambda report: job.timeline.seconds(report.at) or (report.at.time.seconds if report.at.time else inf)
        )
        first_wave = group if dismissed else _first_wave(group, job.course.has_job_output)
        culprits = blame.distinct(_locate(job, report) for report in first_wave)
        if origin and not dismissed:
            culprits = origin(job, culprits, [report for report in first_wave if isinstance(report, Xid)])
            blamed = set(culprits)
            first_wave.sort(key=lambda report: _locate(job, report) not in blamed)
        first = first_wave[0]
        words = {
            "gpu": blame.which_gpus(culprits),
            "who": blame.who(job, culprits, nobody=f"process {first.process}" if first.process else "a process"),
            "where": blame.on_hosts(culprits),
            "when": "" if dismissed else job.timeline.at_time(first.at),
            "xid": _explain(first),
        }
        its_weight, confidence, doubt = _standing(job, timing, culprits, weight)
        placed = [
            job.roster.workers[c.rank].seen_at
            for c in culprits[:1]
            if c.rank is not None and c.rank in job.roster.workers
        ]
        yield Suspect(
            summary=claim.format(**words) + ("" if dismissed else doubt),
            weight=its_weight,
            confidence=confidence,
            evidence=[*(report.at for report in first_wave[:2]), *([] if dismissed else placed)],
            culprits=blame.narrow(job, culprits),
            count=sum(report.count for report in group),
            xid=_gravest_xid(job, group, first_wave),
            dismissed=dismissed,
            reported_late=True,  # `timing` has already placed it
        )


def at_most_medium(suspect: Suspect) -> Suspect:
    """For reports that nobody would drain a node on."""
    return replace(suspect, confidence=Confidence.MEDIUM) if suspect.confidence is Confidence.HIGH else suspect


def printing_hosts(job: Job, errors: Sequence[Error]) -> list[Culprit]:
    """For errors that come from a host's set-up, whichever of its ranks printed them."""
    return blame.distinct(Culprit(host=host) for host in set(map(job.roster.host_of, errors)))


def _timing(job: Job, report: Report) -> Timing:
    timing = job.timing(report)
    if timing is not Timing.UNKNOWN:
        return timing
    if job.course.finish and not job.course.failed:
        return Timing.SURVIVED
    return Timing.DURING if job.roster.with_pid(job.node_of(report), report.pid) else timing


def _first_wave(group: list[Report], in_a_job: bool) -> list[Report]:
    def seconds(report: Report) -> float:
        return report.at.time.seconds if report.at.time else 0.0

    if not in_a_job:
        # With no job to date them by, the latest incident is the one that the user is asking about.
        latest = max(report.end.time.seconds if report.end.time else 0.0 for report in group)
        group = [report for report in group if not report.end.time or latest - report.end.time.seconds < 3600]
    return [report for report in group if abs(seconds(report) - seconds(group[0])) <= _FIRST_WAVE_S]


def _locate(job: Job, report: Report) -> Culprit:
    host = job.node_of(report)
    if isinstance(report, Xid):
        return Culprit(host=host) if report.switch else _with_rank_by_pid(job, job.locate_gpu(report, report.gpu))
    if report.sign in _WHOLE_HOST:
        return Culprit(host=host)
    if report.sign in (*_ABOUT_A_GPU, Sign.PCIE_ERROR) and report.pci:
        return job.locate_gpu(report, GpuId(pci=report.pci))
    worker = job.roster.with_pid(host, report.pid)
    gpu = job.gpus.held_by(job.hosts.stated(report), report.pid)
    if gpu and not (worker and worker.pci):
        on_gpu = job.locate_gpu(report, gpu)
        return on_gpu.model_copy(update={"rank": worker.rank}) if worker else on_gpu
    return worker.culprit if worker else Culprit(host=host, nic=report.nic)


def _with_rank_by_pid(job: Job, gpu: Culprit) -> Culprit:
    """Without NCCL's lines, the driver's reports on a GPU may still name the process that used it."""
    rank = _ranks_by_pid(job).get((gpu.host, gpu.pci)) if gpu.rank is None else None
    return gpu if rank is None else gpu.model_copy(update={"rank": rank})


@lru_cache(maxsize=1)
def _ranks_by_pid(job: Job) -> dict[tuple[str | None, str | None], int]:
    return {
        (job.node_of(xid), xid.gpu.pci): worker.rank
        for xid in job.of(Xid)
        if (worker := job.roster.with_pid(job.node_of(xid), xid.pid))
        and not worker.pci
        and _timing(job, xid) not in _STALE
    }


def _standing(job: Job, timing: Timing, culprits: list[Culprit], weight: Weight) -> tuple[Weight, Confidence, str]:
    """How far a report can be trusted to be about this job."""
    if not job.course.has_job_output:
        return weight, Confidence.MEDIUM, ""
    if timing is Timing.OTHER_ZONE:
        return weight, Confidence.MEDIUM, ", if that log's clock is in another time zone than the job's"
    if timing is Timing.DURING:
        unused_gpu = job.roster.is_complete and all(
            c.pci and c.rank is None and job.roster.gpus_known(c.host) for c in culprits
        )
        if unused_gpu:
            return Weight.HINT, Confidence.LOW, ", though no rank used it"
        return weight, Confidence.HIGH if job.course.failed else Confidence.MEDIUM, ""
    lost_hosts = {job.hosts.stated(error) for error in job.errors(Sign.NODE_FAILED) if error.origin.host}
    if any(is_troubled(job, culprit) or culprit.host in lost_hosts for culprit in culprits):
        return max(weight, Weight.DEATH), Confidence.MEDIUM, ""
    return Weight.HINT, Confidence.LOW, ", though nothing dates that to this job"


def _gravest_xid(job: Job, reports: Sequence[Report], first_wave: Sequence[Report]) -> int | None:
    """A contained error may be followed by one that is not. An NVSwitch's codes are another list."""
    hosts = set(map(job.node_of, first_wave))
    of_gpus = (report for report in reports if isinstance(report, Xid) and not report.switch)
    return gravest(xid.caused_by or xid.code for xid in of_gpus if job.node_of(xid) in hosts)


def _explain(report: Report) -> str:
    if not isinstance(report, Xid):
        return ""
    code = report.caused_by or report.code
    return f" ({'SXid' if report.switch else 'Xid'} {code}: {describe_xid(code, switch=report.switch).title})"
