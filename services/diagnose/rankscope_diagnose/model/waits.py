"""Who waited in a collective, and who did not, as far as the logs show."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rankscope_diagnose.model.hangs.view import are_few
from rankscope_diagnose.model.job import Job
from rankscope_schemas.facts.base import Fact, Place
from rankscope_schemas.facts.hangs import WatchdogStuck
from rankscope_schemas.facts.job import CollectiveTimeout, Exit, GroupProgress
from rankscope_schemas.facts.record import record
from rankscope_schemas.facts.signs import Sign

_RANKS_ON_A_NODE = 8


@record()
class Wait:
    """A rank's timeout in one collective. `group` is None where the log does not name it."""

    rank: int | None
    group: str | None
    timeout: CollectiveTimeout


@lru_cache(maxsize=1)
def waits(job: Job) -> list[Wait]:
    """The first timeout of each rank in each collective: a rank repeats the message, with and without its prefix."""
    groups = {
        (progress.at.file, progress.origin.rank, progress.group_rank): progress.group
        for progress in reversed(job.of(GroupProgress))
        if not progress.told
    }
    timeouts = [(job.roster.rank_of(timeout), timeout) for timeout in job.course.timeouts]
    prefixed = [pair for pair in timeouts if pair[0] is not None]
    found: dict[tuple[int | None, int | None, int | None, str | None], Wait] = {}
    for rank, timeout in prefixed or timeouts:
        if not prefixed and _all_in_one_group(job):
            rank = timeout.group_rank
        group = groups.get((timeout.at.file, timeout.origin.rank, timeout.group_rank))
        found.setdefault((rank, timeout.group_rank, timeout.sequence, timeout.operation), Wait(rank, group, timeout))
    return list(found.values())


@lru_cache(maxsize=1)
def _all_in_one_group(job: Job) -> bool:
    """Old versions print only the rank within the group. That is the global one if no number comes from two places."""
    places: dict[int | None, set[tuple[str | None, float | None]]] = defaultdict(set)
    for timeout in job.course.timeouts:
        places[timeout.group_rank].add((job.hosts.stated(timeout), timeout.sequence))
    return all(len(seen) == 1 for seen in places.values())


@lru_cache(maxsize=1)
def stuck_watchdogs(job: Job) -> dict[int, Place]:
    facts = [fact for fact in job.of(WatchdogStuck) if not job.course.got_over(fact)]
    return {rank: fact.at for fact in reversed(facts) if (rank := job.roster.rank_of(fact)) is not None}


@lru_cache(maxsize=1)
def timed_out_ranks(job: Job) -> dict[int, Place]:
    """The ranks that were in a collective when they or a peer gave up, each with the line that shows it."""
    waiting = {wait.rank: wait.timeout.at for wait in reversed(waits(job)) if wait.rank is not None}
    # A blocked watchdog is no wait for a peer. Nor is the error of a rank that came too late to a monitored barrier.
    excused = {*stuck_watchdogs(job), *(rank for missing in job.course.missing for rank in missing.ranks)}
    others: list[Fact] = [e for e in job.errors(Sign.WAIT_TIMED_OUT) if job.roster.rank_of(e) not in excused]
    others += [progress for progress in job.of(GroupProgress) if progress.enqueued > progress.completed]
    return _with_ranks_of(job, others, waiting)


@lru_cache(maxsize=1)
def waiting_ranks(job: Job) -> dict[int, Place]:
    """Those, and the ranks that lost a peer."""
    return _with_ranks_of(job, job.errors(Sign.PEER_GONE, Sign.COMMUNICATION_FAILED), timed_out_ranks(job))


def _with_ranks_of(job: Job, facts: Iterable[Fact], known: dict[int, Place]) -> dict[int, Place]:
    places = dict(known)
    for fact in facts:
        if (rank := job.roster.rank_of(fact)) is not None:
            places.setdefault(rank, fact.at)
    return places


@lru_cache(maxsize=1)
def timed_out(job: Job) -> Sequence[Fact]:
    return [*job.course.timeouts, *job.errors(Sign.WAIT_TIMED_OUT)]


@lru_cache(maxsize=1)
def first_timeout(job: Job) -> Place | None:
    return min((fact.at for fact in timed_out(job)), key=job.timeline.latest, default=None)


@lru_cache(maxsize=1)
def silent_ranks(job: Job) -> list[int]:
    """The few ranks that say nothing while the others time out. A rank whose output is not here is not silent."""
    waiting, roster = waiting_ranks(job), job.roster
    if not timed_out(job) or not waiting:
        return []
    heard = roster.workers.keys() - roster.adopted
    in_snapshots = {who for view in job.snapshots.views for who in view.waiting}
    silent = heard - waiting.keys() - in_snapshots
    if (roster.world_size or 0) - len(heard) - len(waiting) - len(in_snapshots) >= _RANKS_ON_A_NODE:
        return []  # as below, but without counting up to a size that may be garbled
    unseen = set(range(roster.world_size or 0)) - heard - waiting.keys() - in_snapshots
    per_file = max(Counter(place.file for place in waiting.values()).values())
    if len(unseen) >= min(per_file, _RANKS_ON_A_NODE):
        return []  # as many as a node holds: its log is more likely missing
    ranks = sorted(silent | unseen)
    # A launcher stops its workers at the first abort, so where many are silent, most just had no time to speak.
    return ranks if are_few(len(ranks), len(waiting)) or _are_one_node(job, ranks) else []


def _are_one_node(job: Job, ranks: list[int]) -> bool:
    """Whether these are all the ranks of one host, and no launcher there saw them end."""
    workers = job.roster.workers
    if not job.roster.is_complete or not ranks or ranks[0] not in workers:
        return False
    host = workers[ranks[0]].host
    was_stopped = any((job.hosts.stated(end) or job.hosts.sole_printer(end)) in (host, None) for end in job.of(Exit))
    return not was_stopped and ranks == sorted(rank for rank, worker in workers.items() if worker.host == host)
