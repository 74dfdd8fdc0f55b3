"""Which rank ran in which process, on which host and GPU."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rankscope_diagnose.model import paths
from rankscope_diagnose.model.facts import Facts, from_job
from rankscope_diagnose.model.gpus import Gpus
from rankscope_diagnose.model.hosts import Hosts, Stream, stream_of
from rankscope_schemas.facts.base import Fact, Origin, Place
from rankscope_schemas.facts.job import Error, Exit, Member, Milestone, Process, Setting
from rankscope_schemas.facts.node import GpuId
from rankscope_schemas.facts.speed import Profile
from rankscope_schemas.report import Culprit

_WITH_GPU = (Member, Process)


@dataclass(slots=True)
class Worker:
    rank: int
    seen_at: Place  # the line that says most about where it ran
    gpus: Gpus
    host: str | None = None
    pod: str | None = None
    pci: str | None = None
    adopted_gpu: int | None = None

    @property
    def gpu(self) -> int | None:
        """Worked out on demand, since a report shows few workers."""
        index = self.gpus.complete(self.host, GpuId(pci=self.pci)).index if self.pci else None
        return self.adopted_gpu if index is None else index

    @property
    def culprit(self) -> Culprit:
        return Culprit(rank=self.rank, host=self.host, gpu=self.gpu, pod=self.pod, pci=self.pci)


class Roster:
    def __init__(self, facts: Facts, hosts: Hosts, gpus: Gpus, allocated: list[str]) -> None:
        """`allocated`: all of the job's hosts, where its scheduler names them."""
        self._hosts, self._gpus = hosts, gpus
        self.workers: dict[int, Worker] = {}
        self.adopted: set[int] = set()  # the ranks of which the job's output shows nothing
        self._by_pid: dict[tuple[str | Stream | None, int], int] = {}
        self._first_rank: dict[str | Stream, int] = {}  # of a host's or a stream's launcher
        self._launchers: dict[str, dict[int, Stream]] = defaultdict(dict)  # by host and first rank
        self._culprits: dict[int, Culprit] = {}
        self.by_order_of_start: dict[Place, int] = {}  # a launcher's lines on workers that it knows only by pid
        # Processes whose rank and GPU are known, so that their other lines add nothing: host, pid and pod.
        self._settled: set[tuple[str | None, int | None, str | None]] = set()
        self._tasks_are_ranks = any(f.origin.task is not None for f in facts.speakers) and _tasks_are_ranks(facts.own)

        rest = self._place_ranked(facts.own)
        sizes = [int(setting.value) for setting in facts.of(Setting) if setting.name == "world_size"]
        sizes += [member.size for member in facts.of(Member)]
        sizes += [profile.world_size for profile in facts.of(Profile) if profile.world_size]
        # A size that some rank exceeds is a subgroup's.
        self.world_size = max(sizes) if sizes and max(sizes) > max(self.workers, default=0) else None

        self._place_the_rest(facts.of(Member), rest)
        self._fill_hosts(facts.of(Exit))
        self._with_host = {rank for rank, worker in self.workers.items() if worker.host}
        for profile in facts.of(Profile):
            if profile.origin.rank is not None:
                self.adopt(profile.origin.rank, profile.at, hosts.stated(profile))
        for worker in self.workers.values() if len(allocated) == 1 else ():
            worker.host = allocated[0]
            self._with_host.add(worker.rank)
        self._by_gpu = {(worker.host, worker.pci): worker for worker in self.workers.values() if worker.pci}
        self.hosts = allocated or sorted(
            {host for fact in facts.speakers if from_job(fact) and (host := hosts.stated(fact))}
            | {worker.host for worker in self.workers.values() if worker.host}
        )
        self.knows_all_hosts = bool(allocated) or self.is_complete
        self.only_host = self.hosts[0] if self.knows_all_hosts and len(self.hosts) == 1 else None

    @property
    def is_complete(self) -> bool:
        """Whether every rank's host is known, so that any other host is not the job's."""
        return bool(self.world_size) and len(self._with_host) == self.world_size

    def rank_of(self, fact: Fact) -> int | None:
        origin = fact.origin
        if origin.rank is not None:
            return origin.rank
        if origin.pid is not None:
            rank = self._by_pid.get((self._hosts.stated(fact) or self._hosts.sole_printer(fact), origin.pid))
            if rank is not None or (rank := self._by_pid.get((stream_of(fact), origin.pid))) is not None:
                return rank
        if (local_rank := _local_rank(fact)) is not None:
            first = self._first_rank_for(fact)
            return None if first is None else first + local_rank
        if origin.task is not None:
            return origin.task if self._tasks_are_ranks else None
        return None if isinstance(fact, Member | Process | Exit) else paths.rank_in(fact.at.file)

    def adopt(self, rank: int, seen_at: Place, host: str | None, gpu: int | None = None) -> None:
        """Fills gaps from evidence that the job did not print, such as a dump."""
        if rank not in self.workers:
            self.adopted.add(rank)
        worker = self._worker(rank, seen_at)
        worker.host = worker.host or host
        worker.adopted_gpu = gpu if worker.adopted_gpu is None else worker.adopted_gpu
        if worker.host:
            self._with_host.add(rank)
        self._culprits.pop(rank, None)

    def with_pid(self, host: str | None, pid: int | None) -> Worker | None:
        return self.workers.get(self._by_pid.get((host, pid or -1), -1))

    def on_gpu(self, host: str | None, pci: str | None) -> Worker | None:
        return self._by_gpu.get((host, pci)) if pci else None

    def gpus_known(self, host: str | None) -> bool:
        """Whether it is known which GPUs the job used on this host."""
        return host in self._with_known_gpus

    @cached_property
    def _with_known_gpus(self) -> set[str | None]:
        workers = self.workers.values()
        return {worker.host for worker in workers} - {worker.host for worker in workers if not worker.pci}

    def culprit(self, rank: int) -> Culprit:
        if rank not in self._culprits:
            self._culprits[rank] = self.workers[rank].culprit if rank in self.workers else Culprit(rank=rank)
        return self._culprits[rank]

    def locate(self, fact: Fact) -> Culprit:
        """Who printed a line of the job's output."""
        rank = self.rank_of(fact)
        if rank is not None and rank in self.workers:
            return self.culprit(rank)
        return Culprit(rank=rank, host=self._hosts.stated(fact) or self.only_host, pod=self._hosts.pod(fact))

    def host_of(self, fact: Fact) -> str | None:
        """The host of `locate`, for less work."""
        rank = self.rank_of(fact)
        if rank is not None and rank in self.workers:
            return self.workers[rank].host
        return self._hosts.stated(fact) or self.only_host

    def _first_rank_for(self, fact: Fact) -> int | None:
        host = self._hosts.stated(fact) or self._hosts.sole_printer(fact)
        if host and host in self._first_rank:
            launchers = self._launchers[host]
            if len(launchers) == 1:
                return self._first_rank[host]
            # Several launchers on one host, or hosts of one name: only the stream tells them apart.
            firsts = [first for first, stream in launchers.items() if stream == stream_of(fact)]
            return firsts[0] if len(firsts) == 1 else None
        if not host and self._first_rank:
            first = next(iter(self._first_rank.values()))
            if all(other == first for other in self._first_rank.values()):
                return first
        labelled = stream_of(fact)[1:] != (None, None, None)
        return self._first_rank.get(stream_of(fact)) if labelled else None

    def _place_ranked(self, facts: Sequence[Fact]) -> list[Fact]:
        """Places the lines that give a global rank. Returns those that can say more once all of these are known."""
        rest, placed_by = [], dict[int, tuple[str, Origin]]()
        for fact in facts:
            origin = fact.origin
            if (rank := origin.rank) is None or origin.host:
                rest.append(fact)
            if rank is not None and (placed_by.get(rank) != (fact.at.file, origin) or type(fact) in _WITH_GPU):
                placed_by[rank] = fact.at.file, origin
                self._place(rank, fact)
        return rest

    def _place_the_rest(self, members: list[Member], rest: Sequence[Fact]) -> None:
        """NCCL's lines first, and then those whose process is known by then."""
        for member in self._world_members(members):
            self._place(member.rank, member)
            if member.pci and member.origin.host and member.origin.pid:
                self._settled.add((member.origin.host, member.origin.pid, member.origin.pod))
        for fact in rest:
            origin = fact.origin
            is_settled = origin.rank is None and (origin.host, origin.pid, origin.pod) in self._settled
            if not is_settled and (rank := self.rank_of(fact)) is not None:
                self._place(rank, fact)

    def _worker(self, rank: int, seen_at: Place) -> Worker:
        return self.workers.get(rank) or self.workers.setdefault(rank, Worker(rank, seen_at, self._gpus))

    def _place(self, rank: int, fact: Fact) -> None:
        worker, origin, host = self._worker(rank, fact.at), fact.origin, self._hosts.stated(fact)
        if isinstance(fact, _WITH_GPU) and fact.pci and not worker.pci:
            worker.pci, worker.seen_at = fact.pci, fact.at
        if origin.host and worker.host not in (None, host):
            self._settled.clear()  # where lines contradict each other, the last one counts
        worker.host = host if origin.host else worker.host or host
        worker.pod = worker.pod or self._hosts.pod(fact)
        if origin.pid is not None:
            self._by_pid.setdefault((host or stream_of(fact), origin.pid), rank)
        if origin.rank is not None and (local_rank := _local_rank(fact)) is not None:
            self._first_rank[host or stream_of(fact)] = rank - local_rank
            if host:
                self._launchers[host][rank - local_rank] = stream_of(fact)

    def _world_members(self, members: list[Member]) -> list[Member]:
        """Only in a communicator of the whole world is a rank's number its global one."""
        world = [member for member in members if member.size == self.world_size]
        seats = {(member.rank, member.origin.host, member.device) for member in world}
        # Two GPUs with one rank: these are subgroups of a larger job, or several jobs.
        if len(seats) > len({member.rank for member in world}):
            self.world_size = None
            return []
        return [member for member in world if member.origin.rank is None]

    def _fill_hosts(self, exits: list[Exit]) -> None:
        """torchrun's summary names only some workers; its other ranks follow on from theirs."""
        processes: dict[tuple[str, int], dict[int, Place]] = defaultdict(dict)
        for end in exits:
            host = self._hosts.stated(end) or self._hosts.sole_printer(end)
            is_a_worker = end.launcher == "torchrun" and host in self._first_rank
            if is_a_worker and host and end.origin.pid and (first := self._first_rank_for(end)) is not None:
                processes[host, first].setdefault(end.origin.pid, end.at)
        for (host, first), places in processes.items():
            is_unbroken = max(places) - min(places) + 1 == len(places) and all(
                self._by_pid.get((host, pid), rank) == rank for rank, pid in enumerate(sorted(places), start=first)
            )
            # It starts them in the order of their ranks.
            for rank, pid in enumerate(sorted(places), start=first):
                worker = self._worker(rank, places[pid])
                worker.host = worker.host or host
                if is_unbroken:
                    self.by_order_of_start[places[pid]] = rank


def _local_rank(fact: Fact) -> int | None:
    return paths.local_rank_in(fact.at.file) if fact.origin.local_rank is None else fact.origin.local_rank


def _tasks_are_ranks(facts: Sequence[Fact]) -> bool:
    """srun's and mpirun's tasks are ranks, unless each is a launcher of several."""
    tasks = [fact for fact in facts if fact.origin.task is not None]
    if all(isinstance(fact, Exit) and fact.launcher == "srun" for fact in tasks):
        # srun's list of failed tasks does not show what they ran, unless the ranks that spoke have those numbers.
        numbers = {fact.origin.task for fact in tasks}
        one_a_host = len(numbers) == len({fact.origin.host for fact in tasks})
        if one_a_host or not numbers & {fact.origin.rank for fact in facts}:
            return False
    pids: dict[Stream, set[int]] = defaultdict(set)
    for fact in facts:
        origin = fact.origin
        if isinstance(fact, Exit) and fact.launcher in ("torchrun", "deepspeed"):
            return False
        if (isinstance(fact, Milestone) and fact.what == "launched") or (
            isinstance(fact, Error) and _in_torchrun(fact)
        ):
            return False
        if origin.task is not None:
            if origin.local_rank is not None or origin.rank not in (None, origin.task):
                return False
            if isinstance(fact, Member) and origin.pid:
                pids[stream_of(fact)].add(origin.pid)
    return all(len(its_pids) == 1 for its_pids in pids.values())


def _in_torchrun(error: Error) -> bool:
    return "bin/torchrun" in (error.frame or "")
