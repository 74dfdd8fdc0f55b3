"""One rank or node that holds up the rest."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from rankscope_diagnose import blame
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.pace import pace
from rankscope_diagnose.model.speed.skew import GLARING_RATIO, Skew, Standing, skew, skew_with_host
from rankscope_diagnose.model.speed.split import communicating, split, traces
from rankscope_diagnose.model.speed.stages import could_be_a_stage, has_pipeline
from rankscope_diagnose.rule import Suspect, Weight, rule
from rankscope_diagnose.sources.benchmarks import slow_hosts
from rankscope_diagnose.sources.job_output import job_errors
from rankscope_diagnose.sources.lateness import late_ranks
from rankscope_diagnose.sources.probes import slow_nodes
from rankscope_diagnose.sources.unevenness import moving, slow_at_times, slow_majority, uneven_stages
from rankscope_report.words import counted, numbered
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.job import Laggards
from rankscope_schemas.facts.kubernetes import PodStatus
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Confidence, Culprit

_ENOUGH_STEPS = 20  # as TraceML asks; over fewer, a run of long samples can pass for a slow rank
_FEWEST_STEPS = 3
# Over fewer steps than are enough, it must be this slow in this share of them.
_PLAINLY_SLOW_RATIO, _NEARLY_ALL = 1.2, 0.8
_LEAST_COST = 0.05  # of the step


@rule(Cause.STRAGGLER)
def rank_is_slower(job: Job) -> Iterator[Suspect]:
    """A rank computes at least a tenth longer than its peers in most steps, and they wait for it. Or it alone stalls
    again and again, or most ranks are a third slower than the rest.

    It takes each rank's own compute time, from profiler traces or from a framework's timers, and then the time that its
    GPU waits for the host. Without those it takes the rank that is last into its collectives and waits in none, a host
    that is slow in every benchmark it joins, or the word of the framework's own straggler detector or of
    `rankscope probe`.

    Not this when a whole pipeline stage is slower, the slowness moves from rank to rank, the rank is only late because
    it waited for another, or a throttled GPU or a bad link explains it.
    """
    found = skew(job)
    if slow := _slowest(job, found, "compute"):
        yield slow
    elif any(trace.profile.on_gpu for trace in traces(job)) and (slow := _slowest(job, skew_with_host(job), "take")):
        confidence = Confidence.MEDIUM if slow.confidence is Confidence.HIGH else slow.confidence
        yield replace(
            slow, summary=f"{slow.summary}: the GPU waits for the host's code", confidence=confidence, vague=True
        )
    else:
        yield from slow_at_times(job, found)
        yield from slow_majority(job, found)
    yield from uneven_stages(found)
    yield from moving(found)
    if len(found.works) < (job.roster.world_size or 2):
        yield from late_ranks(job)
    yield from slow_hosts(job)
    yield from _by_detectors(job)
    yield from slow_nodes(job)
    yield from job_errors(job, Sign.TOO_SLOW, "a straggler check found {who} too slow, and ended it")


def _spans_steps(standing: Standing) -> bool:
    return standing.steps >= _FEWEST_STEPS or standing.work.whole_run


def _is_slow(standing: Standing) -> bool:
    if standing.steps >= _ENOUGH_STEPS:
        return standing.slow_steps > standing.steps / 2
    least = _PLAINLY_SLOW_RATIO if _spans_steps(standing) else GLARING_RATIO
    return standing.ratio >= least and standing.slow_steps >= _NEARLY_ALL * standing.steps


def _slowest(job: Job, found: Skew, verb: str) -> Suspect | None:
    parts = split(job)
    in_sums = any(work.whole_run for work in found.works.values())
    step_s = None if in_sums else parts.step_s if parts else pace(job).step_s
    slow = [one for one in found.standings if _is_slow(one) and one.excess_s >= _LEAST_COST * (step_s or 0)]
    if not slow:
        return None
    slow.sort(key=lambda one: -one.ratio)
    worst, ranks = slow[0], {one.work.rank for one in slow}
    culprits = blame.distinct(map(job.roster.culprit, ranks))
    share = min(1.0, worst.excess_s / step_s) if step_s else None
    verb, whose = (f"{verb}s", "its") if len(ranks) == 1 else (f"{verb} up to", "their")
    samples = counted(worst.steps, "report" if worst.work.at.line else "step")
    when = "over the profiled run" if in_sums else f"in {worst.slow_steps:,} of {samples}"
    suspect = Suspect(
        summary=f"{blame.who(job, culprits)} {verb} {worst.ratio:.2f} times as long as {whose} peers, {when}",
        weight=Weight.SLOWDOWN,
        confidence=_confidence(job, worst),
        evidence=[worst.work.at, *_contrast(job, found, worst, ranks)],
        culprits=blame.narrow(job, culprits),
        count=len(ranks),
        step_share=share,
    )
    if found.stages.certain or not could_be_a_stage(job, ranks):
        return suspect
    if has_pipeline(job):
        return replace(suspect, dismissed="That may be one whole stage of the pipeline, with more to do.")
    return replace(suspect, confidence=Confidence.LOW, caveat=", unless they are one stage of a pipeline")


def _confidence(job: Job, standing: Standing) -> Confidence:
    if not _spans_steps(standing) or (standing.peers == 1 and len(skew(job).works) < (job.roster.world_size or 0)):
        return Confidence.LOW
    is_sure = standing.steps >= _ENOUGH_STEPS and standing.peers > 1 and standing.ratio >= _PLAINLY_SLOW_RATIO
    return Confidence.HIGH if is_sure else Confidence.MEDIUM


def _contrast(job: Job, found: Skew, worst: Standing, slow: set[int]) -> list[Place]:
    """A usual peer's compute time, and its wait."""
    usual = next(set(stage) for stage in found.stages.members if worst.work.rank in stage) - slow
    peers = sorted((one for one in found.standings if one.work.rank in usual), key=lambda one: one.ratio)
    if not peers:
        return []
    peer = peers[len(peers) // 2].work
    waits = [trace.quote(communicating, "waits in collectives") for trace in traces(job) if trace.rank == peer.rank]
    return [peer.at, *waits]


def _by_detectors(job: Job) -> Iterator[Suspect]:
    reports: dict[tuple[Culprit, ...], list[Laggards]] = defaultdict(list)
    for report in job.of(Laggards):
        reports[tuple(blame.distinct(_named(job, report)))].append(report)
    if not reports:
        return
    culprits, its = max(reports.items(), key=lambda item: sum(report.count for report in item[1]))
    count, total = sum(report.count for report in its), sum(report.count for report in job.of(Laggards))
    subject = blame.who(job, culprits, numbered("node", its[0].nodes) if its[0].nodes else "")
    yield Suspect(
        summary=f"the job's own straggler check names {subject}",
        weight=Weight.SLOWDOWN,
        confidence=Confidence.MEDIUM,
        evidence=[its[0].at],
        culprits=blame.narrow(job, culprits),
        count=count,
        dismissed=None if count > total / 2 else "It names other ranks as often, so the slowness moves.",
    )


def _named(job: Job, report: Laggards) -> Iterator[Culprit]:
    hosts = dict(zip(report.ranks, report.hosts, strict=False))
    for rank in report.ranks:
        known = job.roster.culprit(rank)
        yield known if known.host or rank not in hosts else Culprit(rank=rank, host=job.hosts.canonical(hosts[rank]))
    # An operator numbers its pods as the job numbers its nodes.
    for pod in job.of(PodStatus) if report.nodes else ():
        if any((pod.origin.pod or "").endswith(f"worker-{node}") for node in report.nodes):
            yield Culprit(host=pod.origin.host, pod=pod.origin.pod)
