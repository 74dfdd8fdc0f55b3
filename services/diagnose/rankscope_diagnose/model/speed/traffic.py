"""The job's collectives: how long they take, and the bandwidth that they reach."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median

from rankscope_catalog.collectives import bus_factor
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.speed.links import link_rate
from rankscope_diagnose.model.speed.runs import collectives, profiles
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.speed import Benchmark, Collectives, Operation

# Below this a collective's time is mostly latency: nccl-tests reach half their peak only at several MiB.
SMALL_BYTES = 4 << 20


@dataclass(frozen=True, slots=True)
class Bandwidth:
    gbytes_s: float
    link_gbytes_s: float | None
    between_nodes: bool
    at: Place
    of_a_test: bool = False

    @property
    def efficiency(self) -> float | None:
        return self.gbytes_s / self.link_gbytes_s if self.link_gbytes_s else None


@lru_cache(maxsize=1)
def same_calls(job: Job) -> list[list[Collectives]]:
    """What each member of a group recorded of one operation at one size."""
    found: dict[tuple[str | None, Operation, int], list[Collectives]] = defaultdict(list)
    for calls in collectives(job):
        if calls.times_s:
            found[calls.group, calls.operation, (calls.size_bytes or 0).bit_length()].append(calls)
    return list(found.values())


def all_reduce_time(job: Job, quantile: float) -> float | None:
    """Over all calls on all ranks, waiting included."""
    weighted = sorted(
        (seconds, calls.count / len(calls.times_s))
        for calls in collectives(job)
        if calls.operation == "all_reduce"
        for seconds in calls.times_s
    )
    left = quantile * sum(weight for _, weight in weighted)
    for seconds, weight in weighted:
        if (left := left - weight) <= 0:
            return seconds
    return None


def mostly(job: Job, are: Callable[[Collectives], bool]) -> Collectives | None:
    """The most costly of such calls, if they take more than half of the collectives' own time."""
    own = [min(members, key=lambda calls: calls.total_s) for members in same_calls(job)]
    such = list(filter(are, own))
    are_most = 2 * sum(calls.total_s for calls in such) > sum(calls.total_s for calls in own)
    return max(such, key=lambda calls: calls.total_s) if are_most else None


@lru_cache(maxsize=1)
def bus_bandwidth(job: Job) -> Bandwidth | None:
    """Of the job's most costly collective, or else of its best benchmark."""
    # The rank that waits least shows the transfer alone.
    own = [min(members, key=lambda calls: median(calls.times_s)) for members in same_calls(job)]
    sized = [calls for calls in own if calls.size_bytes and (calls.ranks or 0) > 1 and median(calls.times_s) > 0]
    if moving := [calls for calls in sized if calls.operation not in ("barrier", "send_recv")]:
        return _of_calls(job, max(moving, key=lambda calls: calls.total_s))
    tests = [test for test in job.of(Benchmark) if peak(test)]
    best = max(tests, key=lambda test: (test.tool == "nccl-tests", len(test.seats), peak(test)), default=None)
    return _of_benchmark(job, best) if best else None


def peak(test: Benchmark) -> float:
    """In one direction."""
    return max((row.gbytes_s or 0 for row in test.rows), default=0) / (2 if test.both_ways else 1)


def _of_calls(job: Job, calls: Collectives) -> Bandwidth:
    ranks, size, seconds = calls.ranks or 0, calls.size_bytes or 0, median(calls.times_s)
    gbytes_s = size * bus_factor(calls.operation, ranks) / seconds / 1e9
    nodes = calls.nodes or _nodes_of(job, calls)
    text = f"{calls.operation} of {size:,} bytes on {ranks:,} ranks takes {seconds * 1000:.3g} ms: {gbytes_s:.3g} GB/s"
    at = calls.at if calls.at.line else Place(calls.at.file, None, text)
    return Bandwidth(gbytes_s, link_rate(job, ranks, nodes) if nodes else None, (nodes or 0) > 1, at)


def _of_benchmark(job: Job, test: Benchmark) -> Bandwidth:
    nodes = len({seat.host for seat in test.seats})
    if test.tool == "nccl-tests":
        return Bandwidth(
            peak(test), link_rate(job, len(test.seats), nodes) if nodes else None, nodes > 1, test.at, True
        )
    return Bandwidth(peak(test), link_rate(job, 2, 2, test.nic) if test.nic else None, True, test.at, True)


def _nodes_of(job: Job, calls: Collectives) -> int | None:
    roster = job.roster
    if calls.ranks == roster.world_size and roster.knows_all_hosts:
        return len(roster.hosts)
    members: Sequence[int] = next(
        (
            group.ranks
            for profile in profiles(job)
            if profile.at.file == calls.at.file
            for group in profile.groups
            if group.name == calls.group
        ),
        (),
    )
    hosts = {roster.culprit(rank).host for rank in members}
    return 1 if roster.only_host else len(hosts) if hosts and None not in hosts else None
