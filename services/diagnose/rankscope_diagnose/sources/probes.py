"""What `rankscope probe run` found. It times TCP, and not the job's own traffic, so it is never sure."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import inf

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.rule import Suspect, Weight
from rankscope_report.words import counted, listing
from rankscope_schemas.facts.job import Setting
from rankscope_schemas.facts.network import Probe, ProbeFault
from rankscope_schemas.report import Confidence, Culprit

_MOST_QUOTES = 3


def slow_nodes(job: Job) -> Iterator[Suspect]:
    for faults, dismissed in _findings(job, lambda fault: fault.reachable and len(fault.hosts) == 1):
        culprits = _culprits(job, faults)
        claim = f"the probe finds {listing([culprit.host or '' for culprit in culprits])} {_slower(faults)}"
        yield _suspect(claim, faults, Confidence.MEDIUM, dismissed, culprits)


def slow_links(job: Job) -> Iterator[Suspect]:
    """Neither end is a culprit: each may be sound."""
    for faults, dismissed in _findings(job, lambda fault: fault.reachable and len(fault.hosts) == 2):
        yield _suspect(f"the probe finds {_links(faults)} {_slower(faults)}", faults, Confidence.MEDIUM, dismissed)


def silent_nodes(job: Job) -> Iterator[Suspect]:
    """A job's own output says better whether its ranks reached each other."""
    doubt = "It may be only the probe's server that is down, or its port that is closed."
    for faults, dismissed in _findings(job, lambda fault: not fault.reachable):
        culprits = _culprits(job, [fault for fault in faults if len(fault.hosts) == 1])
        links = [fault for fault in faults if len(fault.hosts) == 2]
        where = f"from {listing([c.host or '' for c in culprits])}" if culprits else f"over {_links(links)}"
        dismissed = dismissed or (doubt if _has_job(job) else None)
        claim = f"the probe got no answer {where}" + ("" if dismissed else f". {doubt}")
        yield _suspect(claim, faults, Confidence.LOW, dismissed, culprits)


def _findings(job: Job, is_wanted: Callable[[ProbeFault], bool]) -> Iterator[tuple[list[ProbeFault], str | None]]:
    alike: dict[tuple[str | None, bool], list[ProbeFault]] = defaultdict(list)
    for fault, dismissed in _judged(job):
        if is_wanted(fault):
            alike[dismissed, fault.simulated].append(fault)
    return ((faults, dismissed) for (dismissed, _), faults in alike.items())


@lru_cache(maxsize=1)
def _judged(job: Job) -> list[tuple[ProbeFault, str | None]]:
    """The latest word on each node and link, with the reason why it cannot be the cause."""
    latest: dict[tuple[frozenset[str], bool, bool], tuple[ProbeFault, str | None]] = {}
    for probe in sorted(job.of(Probe), key=lambda probe: probe.at.time.seconds if probe.at.time else -inf):
        sound = {job.hosts.canonical(host) for host in probe.sound}
        for key, (fault, _) in latest.items():
            if key[0] <= sound and (len(key[0]) == 1 or probe.pairwise):
                latest[key] = fault, "A later probe found no fault there."
        none_answered = sum(not fault.reachable and len(fault.hosts) == 1 for fault in probe.faults) == probe.nodes
        for fault in probe.faults:
            hosts = frozenset(map(job.hosts.canonical, fault.hosts))
            elsewhere = "The job did not run there." if any(map(job.is_elsewhere, hosts)) else None
            why = "No node answered, so the fault is likelier the prober's." if none_answered else elsewhere
            latest[hosts, fault.simulated, fault.reachable] = fault, why
    is_real = _has_job(job) or any(not (fault.simulated or dismissed) for fault, dismissed in latest.values())
    return [
        (fault, "A drill explains nothing." if fault.simulated and is_real else why) for fault, why in latest.values()
    ]


def _has_job(job: Job) -> bool:
    is_mark = (isinstance(fact, Setting) and fact.name == "simulated" for fact in job.facts.own)
    return not all(is_mark) or bool(job.course.failed or job.course.finish)


def _culprits(job: Job, faults: Sequence[ProbeFault]) -> list[Culprit]:
    return [Culprit(host=host) for host in sorted({job.hosts.canonical(fault.hosts[0]) for fault in faults})]


def _links(faults: Sequence[ProbeFault]) -> str:
    first = f"between {listing(faults[0].hosts)}"
    return f"the link {first}" if len(faults) == 1 else f"{counted(len(faults), 'link')}, such as that {first},"


def _slower(faults: Sequence[ProbeFault]) -> str:
    if not (ratios := [fault.ratio for fault in faults if fault.ratio]):
        return "slow over TCP"
    return f"{'up to ' * (len(faults) > 1)}{max(ratios):,.1f} times slower over TCP than a healthy one"


def _suspect(
    claim: str,
    faults: Sequence[ProbeFault],
    confidence: Confidence,
    dismissed: str | None,
    culprits: Sequence[Culprit] = (),
) -> Suspect:
    return Suspect(
        summary=f"in a drill with a simulated fault, {claim}" if faults[0].simulated else claim.rstrip(","),
        weight=Weight.SLOWDOWN,
        confidence=confidence,
        evidence=[fault.at for fault in faults[:_MOST_QUOTES]],
        culprits=culprits,
        count=len(faults),
        dismissed=dismissed,
        vague=True,
    )
