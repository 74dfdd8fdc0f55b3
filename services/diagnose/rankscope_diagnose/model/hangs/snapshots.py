"""The dumps, RAS reports and stacks of the last attempt, each tied to its rank."""

from collections import defaultdict
from functools import cached_property
from operator import itemgetter

from rankscope_diagnose.model.course import Course
from rankscope_diagnose.model.facts import Facts, from_job
from rankscope_diagnose.model.hangs.from_dumps import Dumps, written_s
from rankscope_diagnose.model.hangs.from_ras import view_of_ras
from rankscope_diagnose.model.hangs.from_stacks import is_a_rank, view_of_stacks
from rankscope_diagnose.model.hangs.view import Stranger, Who
from rankscope_diagnose.model.hosts import Hosts
from rankscope_diagnose.model.roster import Roster
from rankscope_diagnose.model.timeline import Timeline
from rankscope_schemas.facts.hangs import FlightRecord, RasProcess, RasReport, Stack

# Dumps are overwritten in place, so old ones linger. A log's clock may be 14 hours from a dump's, which is UTC.
_STALE_S = 15 * 3600


class Snapshots:
    """Adds to the roster what only they know, and tells the course if they show that the job is stuck."""

    def __init__(
        self, facts: Facts, hosts: Hosts, roster: Roster, course: Course, timeline: Timeline, was_restarted: bool
    ) -> None:
        self._facts, self._hosts, self._roster = facts, hosts, roster
        # A job that finished, or runs again after a restart, got over whatever they show.
        are_current = course.failed or not (course.finish or was_restarted)
        last_step = course.last_progress if timeline.has_year else None
        self.dumps = self._newest_dumps((last_step and timeline.seconds(last_step)) or 0)
        reports = sorted(facts.of(RasReport), key=lambda report: (report.at.file, report.end.line or 0))
        self._in_ras = self._identify_ras_peers(reports)
        self._complete_roster(reports)
        self.reports = [report for report in reports if are_current and not course.got_over(report)]
        self.stacks = self._latest_stacks([s for s in facts.of(Stack) if are_current and not course.got_over(s)])

        self.of_dumps = Dumps(self.dumps if are_current else {}, roster.world_size, course.failed).view
        self.of_ras = view_of_ras(self.reports, self._in_ras.__getitem__, course.failed)
        self.of_stacks = view_of_stacks(self.stacks)
        self.views = (self.of_dumps, self.of_ras, self.of_stacks)
        self.sign = next((view.sign for view in self.views if view.sign), None)
        if self.sign:
            course.add_trouble(self.sign)

    def _newest_dumps(self, last_step_s: float) -> dict[int, FlightRecord]:
        records = sorted(((written_s(r), r) for r in self._facts.of(FlightRecord)), key=itemgetter(0))
        stale_s = max(last_step_s, records[-1][0] if records else 0) - _STALE_S
        keeps_undated = any([time_s > stale_s for time_s, _ in records if time_s] or [True])
        fresh = [record for time_s, record in records if time_s > stale_s or (not time_s and keeps_undated)]
        return dict(sorted({r.origin.rank: r for r in fresh if r.origin.rank is not None}.items()))

    def _identify_ras_peers(self, reports: list[RasReport]) -> dict[RasProcess, Who]:
        known: dict[RasProcess, Who] = {}
        for peer in (peer for report in reports for peer in report.peers):
            address, pid = peer.process.address, peer.process.pid
            host = self._hosts.by_address(address)
            rank = peer.rank if peer.rank is not None else self.rank_with_pid(host, pid)
            if rank is not None:
                known[peer.process] = rank
                self._roster.adopt(rank, peer.at, host or address, peer.gpu)
            else:
                known.setdefault(peer.process, Stranger(f"process {pid}", host or address, peer.gpu))
        return known

    def _complete_roster(self, reports: list[RasReport]) -> None:
        for rank, record in self.dumps.items():
            self._roster.adopt(rank, record.at, self._hosts.stated(record))
        sized: list[FlightRecord | RasReport] = [*self.dumps.values(), *reports]
        size = max((fact.world_size or 0 for fact in sized), default=0)
        if not self._roster.world_size and size > max(self._roster.workers, default=0):
            self._roster.world_size = size
        if not self._roster.hosts:
            self._roster.hosts = sorted({worker.host for worker in self._roster.workers.values() if worker.host})

    def _latest_stacks(self, stacks: list[Stack]) -> dict[Who, Stack]:
        stacks = sorted(filter(is_a_rank, stacks), key=lambda stack: (stack.at.file, stack.end.line or 0))
        local_ranks = {stack.origin.local_rank for stack in stacks} - {None}
        is_one_node = len(local_ranks) == self._roster.world_size
        latest: dict[Who, Stack] = {}
        for stack in stacks:
            origin, host = stack.origin, self._hosts.stated(stack)
            rank = self._roster.rank_of(stack)
            if rank is None and origin.pid:
                rank = self.rank_with_pid(host, origin.pid)
            if rank is None and origin.pid and len(in_ras := self._ras_pids.get(origin.pid, [])) == 1:
                latest[in_ras[0]] = stack
            elif rank is not None or (is_one_node and (rank := origin.local_rank) is not None):
                latest[rank] = stack
                if self._hosts.collected.holding(stack.at.file):
                    self._roster.adopt(rank, stack.at, host)
            else:
                latest[Stranger(_name_of(stack), host)] = stack
        return latest

    def rank_with_pid(self, host: str | None, pid: int) -> int | None:
        """Hosts reuse each other's process ids, so without a host the id must be the only one of a known roster."""
        if worker := self._roster.with_pid(host, pid):
            return worker.rank
        ranks = self._ranks_by_pid.get(pid, set())
        is_plain = self._roster.is_complete or len(self._roster.hosts) <= 1
        return next(iter(ranks)) if len(ranks) == 1 and is_plain and host not in self._roster.hosts else None

    @cached_property
    def _ranks_by_pid(self) -> dict[int, set[int]]:
        ranks = defaultdict(set)
        for fact in self._facts:
            if fact.origin.pid and from_job(fact) and (rank := self._roster.rank_of(fact)) is not None:
                ranks[fact.origin.pid].add(rank)
        return ranks

    @cached_property
    def _ras_pids(self) -> dict[int, list[Who]]:
        processes = defaultdict(list)
        for process, who in self._in_ras.items():
            processes[process.pid].append(who)
        return processes


def _name_of(stack: Stack) -> str:
    origin = stack.origin
    if origin.pid:
        return f"process {origin.pid}"
    return f"local rank {origin.local_rank}" if origin.local_rank is not None else f"the process of {stack.at.file}"
