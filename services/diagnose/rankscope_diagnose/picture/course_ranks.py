"""What became of each rank, and where it ran."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.waits import first_timeout, silent_ranks, timed_out_ranks, waiting_ranks
from rankscope_schemas.facts.base import Fact, Place
from rankscope_schemas.facts.job import Exit
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.picture.course import RankMap, RankState, Stretches, Waits, stretches
from rankscope_schemas.report import Verdict

# Above the largest jobs that are run. A log that gives more is garbled, and only the ranks that show are drawn.
_LARGEST_WORLD = 1 << 18
_LARGEST_RANK = 1 << 31  # a rank is a C int
_NOT_ITS_OWN = (Sign.PEER_GONE, Sign.WAIT_TIMED_OUT, Sign.COMMUNICATION_FAILED, Sign.CHILD_FAILED, Sign.TERMINATED)


def draw_ranks(job: Job, verdict: Verdict, waits: Waits | None) -> RankMap | None:
    ranks_in: dict[RankState, list[int]] = defaultdict(list)
    drawn: set[int] = set()
    for state, members in _states(job, verdict, waits):
        new = {who for who in members if isinstance(who, int) and 0 <= who < _LARGEST_RANK} - drawn
        ranks_in[state] += new
        drawn |= new
    if not drawn:
        return None
    if (size := job.roster.world_size or 0) <= _LARGEST_WORLD:
        ranks_in[RankState.NO_EVIDENCE] = [rank for rank in range(size) if rank not in drawn]
    blamed = list(dict.fromkeys(c.host for c in verdict.culprits if c.host and c.rank is None))
    hosts, gpu_orders = _placement(job, verdict, drawn)
    states = {state: stretches(ranks_in[state]) for state in RankState if ranks_in[state]}
    return RankMap(states=states, hosts=hosts, gpu_orders=gpu_orders, blamed_hosts=blamed)


def _states(job: Job, verdict: Verdict, waits: Waits | None) -> Iterator[tuple[RankState, Iterable[object]]]:
    """A rank is in the first that names it: one that timed out also raises, exits and is stopped."""

    def ranks_of(facts: Iterable[Fact]) -> set[int | None]:
        return set(map(job.roster.rank_of, facts))

    yield RankState.CULPRIT, [culprit.rank for culprit in verdict.culprits]
    if job.course.failed:
        raised = [error for error in job.course.errors if error.raised and error.sign not in _NOT_ITS_OWN]
        roots = [rank for root in (waits.roots if waits else ()) for span in root.ranks for rank in range(*span)]
        silent, stops, first = silent_ranks(job), _stops(job), first_timeout(job)
        yield RankState.FAILED, job.snapshots.of_ras.dead
        yield RankState.WAITING, timed_out_ranks(job).keys() - roots
        yield RankState.FAILED, ranks_of(error for error in raised if error.sign is not Sign.EXCEPTION)
        yield RankState.WAITING, {who for view in job.snapshots.views for who in view.waiting}.difference(roots)
        yield RankState.CUT_OFF, waiting_ranks(job).keys() - roots
        yield RankState.FAILED, ranks_of(error for error in raised if error.uncaught)
        # One that was stopped before the first timeout had none to report.
        yield RankState.STOPPED, (r for r in silent if r in stops and first and job.timeline.before(stops[r], first))
        yield RankState.SILENT, (rank for rank in silent if rank in job.roster.workers)
        yield RankState.AWAITED, roots
        yield RankState.WAITING, _drawn_waiting(waits)
        yield RankState.FAILED, ranks_of(job.course.exits)
        yield RankState.STOPPED, stops
        yield RankState.STOPPED, ranks_of(job.errors(Sign.TERMINATED))
        yield RankState.FAILED, ranks_of(raised)
    yield RankState.NO_ERROR, [*job.roster.workers, *job.snapshots.stacks]


def _stops(job: Job) -> dict[int | None, Place]:
    """Where each rank was told to stop, or ended as if it had been."""
    failed = set(map(id, job.course.exits))
    stops = [end for end in job.of(Exit) if id(end) not in failed and (end.stopped or end.code != 0)]
    return {_rank_that_ended(job, end): end.at for end in reversed(stops)}


def _rank_that_ended(job: Job, end: Exit) -> int | None:
    """A launcher names the workers that it stops only by their process ids."""
    if (rank := job.roster.rank_of(end)) is None:
        rank = job.roster.by_order_of_start.get(end.at)
    if rank is None and end.origin.pid:
        rank = job.snapshots.rank_with_pid(job.hosts.stated(end), end.origin.pid)
    return rank


def _drawn_waiting(waits: Waits | None) -> Iterator[int]:
    """Stacks that wait for the GPU count only beside a rank that is plainly elsewhere."""
    for tier in waits.tiers if waits else ():
        yield from (rank for party in tier for stretch in party.ranks for rank in range(*stretch))


def _placement(
    job: Job, verdict: Verdict, drawn: Collection[int]
) -> tuple[list[tuple[str, Stretches, int]], list[list[int | None]]]:
    seats = {rank: (worker.host, worker.gpu) for rank, worker in job.roster.workers.items() if rank in drawn}
    for culprit in verdict.culprits:  # a kernel's log can add what the job's own does not say
        if culprit.rank is not None and culprit.rank in drawn:
            host, gpu = seats.get(culprit.rank, (None, None))
            seats[culprit.rank] = culprit.host or host, gpu if culprit.gpu is None else culprit.gpu
    on_host: dict[str, list[int]] = defaultdict(list)
    for rank, (host, _) in sorted(seats.items()):
        if host:
            on_host[host].append(rank)
    for host in (*job.roster.hosts, *(culprit.host for culprit in verdict.culprits)):
        if host:
            on_host.setdefault(host, [])
    orders: dict[tuple[int | None, ...], int] = {}
    hosts = [
        (host, stretches(ranks), orders.setdefault(tuple(seats[rank][1] for rank in ranks), len(orders)))
        for host, ranks in on_host.items()
    ]
    return hosts, [list(order) for order in orders]
