"""The RDMA fabric: its links, its settings, and whether the job uses it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from rankscope_diagnose import blame
from rankscope_diagnose.model.fabric import fabric, spans_nodes
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.rule import Suspect, Weight, rule
from rankscope_diagnose.sources.connections import common_end
from rankscope_diagnose.sources.job_output import job_errors, nobody
from rankscope_diagnose.sources.link_events import kernel_link_events, port_errors
from rankscope_diagnose.sources.port_snapshots import port_flaws
from rankscope_diagnose.sources.probes import slow_links
from rankscope_diagnose.sources.rdma_settings import bad_setting, first_transfer_failures
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.job import Error, Transport
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Confidence, Culprit


@rule(Cause.LINK_FAILURE)
def link_failed(job: Job) -> Iterator[Suspect]:
    """A port that the job uses went down, flaps, runs below its peers' rate, or counts symbol errors.

    NCCL's port errors, the kernel's link events and snapshots of the ports all count. A job uses the ports that NCCL
    lists; with no such list, it is taken to use an RDMA port that is active on most other hosts. A slow link that
    `rankscope probe` finds between two nodes counts for a job that did not fail.

    Not this when the port is spare or down on every host, the job took steps after the event, or the job failed in a
    way that no link explains. One reading of a counter says nothing, since it holds history from before the job.
    """
    yield from port_errors(job)
    yield from kernel_link_events(job)
    yield from port_flaws(job)
    yield from slow_links(job)


@rule(Cause.RDMA_MISCONFIGURED)
def rdma_is_set_up_wrongly(job: Job) -> Iterator[Suspect]:
    """RDMA cannot be set up or its first transfer fails: a wrong GID, mixed link layers, a missing verbs provider.

    A link-local GID, or a list with both InfiniBand and RoCE ports, counts only if the job's first transfer fails.

    Not this when transfers had worked, a port went down, or libibverbs only warns about a driver that the job does
    not need.
    """
    setting, medium = bad_setting(job), Confidence.MEDIUM
    # A port that is down, or a peer that is dead, fails the same calls.
    weight = Weight.INDIRECT if job.course.steps or any(_standing_links(job)) else Weight.ERROR
    claim = "{who} could not set up RDMA: {message}"
    for suspect in job_errors(job, Sign.RDMA_SETUP_FAILED, claim, weight=weight, confidence=medium, locate=_lone_host):
        yield replace(suspect, evidence=[*suspect.evidence[:2], setting.at]) if setting else suspect
    claim = "InfiniBand and RoCE ports cannot talk to each other: {message}"
    yield from job_errors(job, Sign.RDMA_LINK_LAYERS_MIXED, claim, confidence=medium, locate=nobody, certain=True)

    failures = first_transfer_failures(job)
    if failures and (setting or job.errors(Sign.RDMA_PEER_UNRESOLVED)):
        why = f", and {setting.what}" if setting else ": no path leads from the GID in use to the peer's"
        yield Suspect(
            summary=f"the job's first RDMA transfer failed{why}",
            weight=Weight.INDIRECT,
            confidence=setting.confidence if setting else Confidence.LOW,
            evidence=[failures[0].at, *([setting.at] if setting else [])],
            culprits=[Culprit(host=setting.host)] if setting and setting.host else [],
            count=len(failures),
        )

    yield from _split_between_networks(job)

    # Where every host lacks it, they agree on sockets, and the job is only slow.
    fell_back = not _with_rdma(job) and any(transport.in_use for transport in job.of(Transport))
    if job.errors(Sign.RDMA_UNAVAILABLE) and spans_nodes(job) and not (job.course.steps or fell_back):
        yield from job_errors(
            job,
            Sign.RDMA_PROVIDER_MISSING,
            "NCCL cannot use the RDMA device{where}: {message}",
            weight=Weight.WAIT,
            confidence=medium if _with_rdma(job) else Confidence.LOW,
            locate=_lone_host,
            warning_explains=(Sign.COMMUNICATION_FAILED,),
        )


@rule(Cause.RDMA_TRANSPORT_ERROR)
def rdma_transfers_failed(job: Job) -> Iterator[Suspect]:
    """An RDMA transfer failed, most often after too many retries, and no link event explains it.

    The rank that reports it is one end of the path, so a host is blamed only if all failed paths share it.

    Not this when the peer died first, a port went down, or it was the first transfer and a setting explains it.
    Flush errors only follow from an earlier one.
    """
    signs: tuple[Sign, ...] = (Sign.RDMA_RETRY_EXCEEDED, Sign.RDMA_COMPLETION_ERROR, Sign.RDMA_PEER_UNRESOLVED)
    if first_transfer_failures(job) and (bad_setting(job) or job.errors(Sign.RDMA_PEER_UNRESOLVED)):
        return
    yield from job_errors(
        job,
        signs,
        "an RDMA transfer of {who} failed: {message}",
        weight=Weight.INDIRECT,
        confidence=Confidence.MEDIUM,
        locate=common_end,
        certain=True,
    )


@rule(Cause.RDMA_NOT_USED)
def traffic_avoids_rdma(job: Job) -> Iterator[Suspect]:
    """NCCL sends traffic between nodes over TCP sockets, or over RDMA but through host memory, without GPUDirect.

    The job works, at a fraction of the fabric's speed.

    Not this when NCCL only says "Using network Socket" or "No device found" on a job of one node.
    """
    used = [transport for transport in job.of(Transport) if transport.in_use]
    sockets = [transport for transport in used if transport.network == "Socket"]
    if not spans_nodes(job):
        return
    if sockets:
        disabled = job.setting("NCCL_IB_DISABLE")
        reasons = [disabled.at] if disabled and disabled.value != "0" else []
        why = ", as NCCL_IB_DISABLE tells it to" if reasons else ""
        missing = [
            error for error in job.of(Error) if error.sign in (Sign.RDMA_UNAVAILABLE, Sign.RDMA_PROVIDER_MISSING)
        ]
        why = why or (", since it found no usable RDMA device" if missing else "")
        # Where only some hosts lack RDMA, they are the ones to look at.
        without = {job.roster.host_of(error) for error in missing}
        with_rdma, active_port = _with_rdma(job), fabric(job).proof()
        has_fabric = bool(with_rdma or active_port) or any(
            nic.startswith("ib") for t in job.of(Transport) for nic in t.nics
        )
        yield Suspect(
            summary=f"NCCL sends traffic between nodes over TCP sockets{why}",
            weight=Weight.SLOWDOWN,
            confidence=Confidence.HIGH if has_fabric else Confidence.MEDIUM,
            evidence=[sockets[0].at, *reasons, *(error.at for error in missing[:1]), *filter(None, [active_port])],
            culprits=blame.distinct(Culprit(host=host) for host in without - with_rdma) if with_rdma else [],
        )
    elif used and not any(transport.gpudirect for transport in used):
        disabled_on = [error.at for error in job.of(Error) if error.sign is Sign.GPUDIRECT_OFF]
        yield Suspect(
            summary=f"NCCL uses {used[0].network} between nodes, but without GPUDirect: data goes through host memory",
            weight=Weight.SLOWDOWN,
            confidence=Confidence.MEDIUM,
            evidence=[used[0].at, *disabled_on[:1]],
            vague=True,
        )


def _split_between_networks(job: Job) -> Iterator[Suspect]:
    """NCCL's network is each process's own choice, and two that choose differently cannot connect."""
    on_sockets = {job.hosts.stated(t): t.at for t in job.of(Transport) if t.network == "Socket" and not t.nics}
    odd = {host: place for host, place in on_sockets.items() if host and host not in _with_rdma(job)}
    if (
        odd
        and _with_rdma(job)
        and job.course.failed
        and not job.course.steps
        and not job.errors(Sign.RDMA_PROVIDER_MISSING)
    ):
        culprits = blame.distinct(Culprit(host=host) for host in odd)
        yield Suspect(
            summary=f"NCCL chose TCP sockets{blame.on_hosts(culprits)} and RDMA elsewhere",
            weight=Weight.WAIT,
            confidence=Confidence.MEDIUM,
            evidence=list(odd.values())[:2],
            culprits=culprits,
        )


@lru_cache(maxsize=1)
def _with_rdma(job: Job) -> set[str | None]:
    return {job.hosts.stated(transport) for transport in job.of(Transport) if transport.network == "IB"}


def _standing_links(job: Job) -> Iterator[Suspect]:
    return (suspect for suspect in link_failed.check(job) if not suspect.dismissed and suspect.weight <= Weight.DEATH)


def _lone_host(job: Job, errors: Sequence[Error]) -> list[Culprit]:
    """A setting is the whole job's, unless it fails in one rank, or on one host, of several."""
    ranks = {job.roster.rank_of(error) for error in errors}
    if len(ranks) == 1 and None not in ranks and len(job.roster.workers) > 1:
        return [job.roster.locate(errors[0])]
    hosts = {job.roster.host_of(error) for error in errors}
    return blame.distinct([Culprit(host=hosts.pop())]) if len(hosts) == 1 and len(job.roster.hosts) > 1 else []
