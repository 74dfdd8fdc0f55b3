"""Who waits on whom. Arrows lead only where the verdict does."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from rankscope_diagnose.model.hangs import from_logs
from rankscope_diagnose.model.hangs.from_stacks import whereabouts
from rankscope_diagnose.model.hangs.graph import find_hang
from rankscope_diagnose.model.hangs.view import Blockage, Clue, Dispute, Stranger, Who
from rankscope_diagnose.model.job import Job
from rankscope_diagnose.model.waits import timed_out_ranks, waits
from rankscope_report.words import counted
from rankscope_schemas.causes import Cause
from rankscope_schemas.facts.base import Place
from rankscope_schemas.picture.course import Party, Waits, stretches
from rankscope_schemas.report import Confidence, Verdict

_MOST_ABREAST = 3
_MOST_TIERS = 4
_MOST_SIDES = 6
_MOST_HOSTS = 2
_SOME_COLLECTIVE = "a collective"


def draw_waits(job: Job, verdict: Verdict) -> Waits | None:
    if not job.course.failed:
        return None
    parties = _Parties(job, verdict)
    if verdict.cause is Cause.COLLECTIVE_MISMATCH:
        return _mismatch(job, verdict, parties)
    roots = _roots(job, verdict, parties)
    placed = set(roots)
    tiers = _tiers(job, placed) if roots else []
    others = _unplaced(_known_waits(job), placed)
    if not tiers and not others:
        return None
    if not tiers:
        return Waits(others=parties.abreast(others))
    if len(tiers) > _MOST_TIERS:  # a pipeline has a tier for each stage
        farthest = _merged([blockage for tier in tiers[_MOST_TIERS - 1 :] for blockage in tier])
        tiers[_MOST_TIERS - 1 :] = [[replace(farthest, absent=[])]]
    return Waits(
        tiers=[parties.abreast(tier) for tier in reversed(tiers)],
        roots=parties.of_roots(roots),
        others=parties.abreast(others),
    )


class _Parties:
    def __init__(self, job: Job, verdict: Verdict) -> None:
        self._job = job
        self._ranks = {culprit.rank for culprit in verdict.culprits}
        self._devices = {(c.host, c.gpu) for c in verdict.culprits if c.rank is None and c.host}
        self._hosts = {culprit.host for culprit in verdict.culprits} - {None}

    def is_culprit(self, who: Who) -> bool:
        return (who.host, who.gpu) in self._devices if isinstance(who, Stranger) else who in self._ranks

    def is_near_culprit(self, who: Who) -> bool:
        return self.is_culprit(who) or self._host_of(who) in self._hosts

    def of(self, members: Collection[Who], did: str = "", at: Place | None = None, unnamed: int = 0) -> Party:
        ranks, hosts = {who for who in members if isinstance(who, int)}, set(map(self._host_of, members))
        are_few = len(hosts) <= _MOST_HOSTS and None not in hosts and not unnamed
        return Party(
            ranks=stretches(ranks),
            unnamed=unnamed + sum(isinstance(who, Stranger) for who in members),
            hosts=sorted(filter(None, hosts)) if are_few else [],
            is_culprit=bool(members) and all(map(self.is_culprit, members)),
            did=did,
            evidence=self._job.rotation.quoted(at) if at else None,
        )

    def waiting_in(self, blockage: Blockage) -> Party:
        did = f"waited in {blockage.what}" + (f" ({blockage.frame})" if blockage.frame else "")
        did += ", with ranks that the evidence does not name" if blockage.hides_waiters and blockage.waiters else ""
        awaited = self.of(blockage.absent) if blockage.absent else None
        return self.of(blockage.waiters, did, blockage.at).model_copy(update={"awaited": awaited})

    def abreast(self, blockages: Sequence[Blockage]) -> list[Party]:
        if len(blockages) > _MOST_ABREAST:
            blockages = [blockages[0], _merged(blockages[1:])]
        return list(map(self.waiting_in, blockages))

    def of_roots(self, roots: Mapping[Who, Clue]) -> list[Party]:
        parties = []
        for is_blamed in (True, False):
            if members := [who for who in roots if self.is_culprit(who) is is_blamed]:
                clue, stack = roots[members[0]], self._job.snapshots.stacks.get(members[0])
                why = clue.why
                if why.startswith("they") and len(members) < len(roots):
                    why = "it reports no timeout" if len(members) == 1 else "they report no timeout"
                elif len(members) > 1 and not why.startswith("they"):
                    why = f"for {'each' if all(roots[who].why == why for who in members) else 'the first'}, {why}"
                why += f". It was at {whereabouts(stack)}" if stack and len(members) == 1 else ""
                parties.append(self.of(members, why, clue.at))
        return parties

    def _host_of(self, who: Who) -> str | None:
        worker = who if isinstance(who, Stranger) else self._job.roster.workers.get(who)
        return worker.host if worker else None


def _roots(job: Job, verdict: Verdict, parties: _Parties) -> Mapping[Who, Clue]:
    dead = {who: Clue("RAS found it dead", Confidence.MEDIUM, at) for who, at in job.snapshots.of_ras.dead.items()}
    for roots in (find_hang(job).roots, dead):
        # A rank can seem to hold up the others merely since it was stopped before it could time out.
        if roots and (not verdict.culprits or any(map(parties.is_near_culprit, roots))):
            return roots
    return {}


def _tiers(job: Job, placed: set[Who]) -> list[list[Blockage]]:
    """From those who wait for the roots outwards. `placed` starts as the roots, and gains each waiter."""
    roots, missed_in = set(placed), defaultdict(list)
    for blockage in (*job.snapshots.of_dumps.blockages, *job.snapshots.of_ras.blockages):
        for who in blockage.absent:
            missed_in[who].append(blockage)
    tiers: list[list[Blockage]] = []
    awaited = list(placed)
    while awaited:
        absent: dict[Blockage, list[Who]] = defaultdict(list)
        for who in awaited:
            for blockage in missed_in.get(who, ()):
                absent[blockage].append(who)
        in_order = sorted(absent, key=lambda blockage: (not blockage.since_s, blockage.since_s, blockage.what))
        tier = _unplaced((replace(blockage, absent=absent[blockage]) for blockage in in_order), placed)
        tiers += [tier] if tier else []
        awaited = [who for blockage in tier for who in blockage.waiters]
    if tiers:
        return tiers
    inferred = [blockage for blockage in find_hang(job).blockages if roots.intersection(blockage.absent)]
    first = _unplaced((part for blockage in inferred for part in _by_collective(job, blockage, roots)), placed)
    first = first or [replace(blockage, waiters=[]) for blockage in inferred[:1]]
    return [first] if first else []


def _by_collective(job: Job, blockage: Blockage, roots: set[Who]) -> Iterator[Blockage]:
    """Timeouts in several groups do not say which of them missed the roots, and which only missed those."""
    if blockage.what == _SOME_COLLECTIVE and not blockage.frame:
        waiters = set(blockage.waiters)
        yield from (replace(one, waiters=[w for w in one.waiters if w in waiters]) for one in _timeouts(job))
    yield replace(blockage, absent=[who for who in blockage.absent if who in roots])


def _known_waits(job: Job) -> Iterator[Blockage]:
    snapshots = job.snapshots
    yield from (replace(one, absent=[]) for view in snapshots.views[:2] for one in view.blockages)
    yield from _timeouts(job)
    rest = dict[Who, Place](timed_out_ranks(job).items())
    rest |= {who: at for view in snapshots.views for who, at in view.waiting.items()}
    # Stacks inside a collective are of any moment, unless something shows that the job hung.
    if rest and (snapshots.sign or job.course.timeouts or job.course.missing):
        yield Blockage(what=_SOME_COLLECTIVE, at=next(iter(rest.values())), waiters=list(rest), absent=[])


def _timeouts(job: Job) -> Iterator[Blockage]:
    inside: dict[str, dict[Who, Place]] = defaultdict(dict)
    for wait in waits(job):
        operation, sequence = wait.timeout.operation, wait.timeout.sequence
        what = f"{operation} {sequence}" if operation and sequence is not None else _SOME_COLLECTIVE
        what += f" of group {wait.group}" if wait.group and not wait.group.startswith("0") else ""
        if wait.rank is not None:
            inside[what].setdefault(wait.rank, wait.timeout.at)
    for what, places in inside.items():
        yield Blockage(what=what, at=next(iter(places.values())), waiters=list(places), absent=[])


def _unplaced(blockages: Iterable[Blockage], placed: set[Who]) -> list[Blockage]:
    """Each rank is drawn once, though logs, dumps and RAS may all show it."""
    kept = []
    for blockage in blockages:
        if waiters := [who for who in blockage.waiters if who not in placed]:
            placed.update(waiters)
            kept.append(replace(blockage, waiters=waiters))
    return kept


def _merged(blockages: Sequence[Blockage]) -> Blockage:
    return Blockage(
        what=f"{counted(len(blockages), 'operation')}, such as {blockages[0].what}",
        at=blockages[0].at,
        waiters=[who for blockage in blockages for who in blockage.waiters],
        absent=list({who: None for blockage in blockages for who in blockage.absent}),
    )


def _mismatch(job: Job, verdict: Verdict, parties: _Parties) -> Waits | None:
    for dispute in _disputes(job):
        # The verdict is of one dispute, and opens with its place.
        if verdict.summary.lower().startswith(f"{dispute.where.lower()}, "):
            camps = sorted(dispute.camps, key=lambda camp: -camp.size)
            sides = [parties.of(camp.members, camp.did, camp.at, camp.unnamed) for camp in camps[:_MOST_SIDES]]
            return Waits(dispute=f"The ranks differ {dispute.where}{_left_out(len(camps))}", sides=sides)
    if cycle := find_hang(job).cycle:
        sides = list(map(parties.waiting_in, cycle[:_MOST_SIDES]))
        return Waits(dispute=f"The ranks wait for each other, in a circle{_left_out(len(cycle))}", sides=sides)
    return None


def _disputes(job: Job) -> Iterator[Dispute]:
    yield from filter(None, [from_logs.dispute_among_checks(job)])
    yield from job.snapshots.of_dumps.disputes
    yield from from_logs.disputes_among_timeouts(job)
    yield from job.snapshots.of_ras.disputes


def _left_out(sides: int) -> str:
    return f" ({_MOST_SIDES} of {sides:,} sides are shown)" if sides > _MOST_SIDES else ""
