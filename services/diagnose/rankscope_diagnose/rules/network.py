"""TCP between ranks, and the rendezvous."""

from collections.abc import Iterator

from rankscope_diagnose import blame
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.waits import timed_out
from rankscope_diagnose.rule import Suspect, Weight, rule
from rankscope_diagnose.sources.connections import common_end, first_broken
from rankscope_diagnose.sources.job_output import job_errors, nobody
from rankscope_diagnose.sources.probes import silent_nodes
from rankscope_report.words import counted
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Confidence


@rule(Cause.NETWORK_UNREACHABLE)
def ranks_cannot_reach_each_other(job: Job) -> Iterator[Suspect]:
    """TCP between ranks fails: no route, no such interface, a name that does not resolve, a loopback address.

    A node that does not answer `rankscope probe` counts with low confidence, and only where no job's output is given.

    Not this when the peer had died, or the connection that failed was to some service outside the job.
    """
    yield from job_errors(job, Sign.NO_INTERFACE, "{who} found no network interface to use: {message}")
    claim = "{who} could not reach a peer: {message}"
    medium = Confidence.MEDIUM
    yield from job_errors(
        job,
        (Sign.NO_ROUTE, Sign.NAME_NOT_RESOLVED),
        claim,
        weight=Weight.INDIRECT,
        confidence=medium,
        locate=common_end,
        warning_explains=(Sign.RENDEZVOUS_TIMEOUT,),  # in Kubernetes, names often fail to resolve for a few seconds
    )
    if not job.course.steps:  # a connection that worked before has not been misrouted
        yield from job_errors(
            job, Sign.CONNECT_FAILED, claim, weight=Weight.INDIRECT, confidence=Confidence.LOW, locate=common_end
        )
    if not job.roster.only_host:
        claim = "{who} tried to reach a peer at a loopback address: {message}"
        yield from job_errors(
            job, Sign.LOOPBACK_ADVERTISED, claim, weight=Weight.INDIRECT, confidence=medium, locate=nobody
        )
    yield from silent_nodes(job)


@rule(Cause.RENDEZVOUS_FAILURE)
def job_never_formed(job: Job) -> Iterator[Suspect]:
    """The ranks never found each other: the store's port is taken, not all of them joined, or their settings disagree.

    Not this when a rank failed, or could not start, while the others waited for it.
    """
    yield from job_errors(job, Sign.PORT_IN_USE, "{who} could not listen on the job's port: {message}")
    yield from job_errors(job, Sign.RENDEZVOUS_INVALID, "the rendezvous is set up wrongly: {message}", locate=nobody)
    claim = "the job never formed: {message}"
    yield from job_errors(
        job, Sign.RENDEZVOUS_TIMEOUT, claim, weight=Weight.WAIT, confidence=Confidence.MEDIUM, locate=nobody
    )


@rule(Cause.WORKER_FAILURE)
def peers_lost_one_host(job: Job) -> Iterator[Suspect]:
    """The first connections to break, seen from two or more hosts, all lead to one host that says nothing itself.

    Rank 0's host counts with low confidence: it holds the store, so everyone loses it when it exits for any reason.

    Not this when the broken connections share no host, that host lost its peers too, or a timeout came first.
    """
    broken = first_broken(job, [error for error in job.errors(Sign.PEER_GONE) if error.peer])
    culprits = common_end(job, broken) if len(broken) > 1 and not timed_out(job) else []
    if not culprits or any(job.roster.host_of(error) == culprits[0].host for error in job.errors(Sign.PEER_GONE)):
        return
    first_rank = job.roster.workers.get(0)
    may_hold_store = not first_rank or first_rank.host in (None, culprits[0].host)
    yield Suspect(
        summary=f"{counted(len(broken), 'host')} first lost a peer{blame.on_hosts(culprits)}, which says nothing",
        weight=Weight.WAIT,
        confidence=Confidence.LOW if may_hold_store else Confidence.MEDIUM,
        evidence=[error.at for error in broken[:3]],
        culprits=culprits,
        count=len(broken),
        vague=True,
    )
