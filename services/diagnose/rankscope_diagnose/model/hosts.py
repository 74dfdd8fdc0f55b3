"""Hosts and pods: one name for each, and which of them a line came from."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

from rankscope_catalog.names import IP_ADDRESS
from rankscope_diagnose.model import paths
from rankscope_diagnose.model.collected import Collected
from rankscope_diagnose.model.facts import Facts, from_job
from rankscope_schemas.facts.base import Fact
from rankscope_schemas.facts.job import Exit, Member, Process
from rankscope_schemas.facts.slurm import SlurmRecord

# The lines of one file that carry the same launcher labels: file, task, label, pod.
Stream = tuple[str, int | None, str | None, str | None]

_INDEXED_POD = re.compile(r"(.+-\d+)-[a-z0-9]{5}")
_LONGEST_NAME = 255  # of a host, in DNS


def stream_of(fact: Fact) -> Stream:
    return fact.at.file, fact.origin.task, fact.origin.label, fact.origin.pod


@lru_cache(maxsize=1 << 15)
def _key(name: str) -> str:
    """`GPU4.cluster.example` and `gpu4` are one host."""
    return name if IP_ADDRESS.fullmatch(name) else name.split(".")[0].lower()


def _glued_names(facts: Facts) -> dict[str, str]:
    """In a torn line the end of one message sticks to the host's name. The process id gives it away."""
    joined = {member.origin.host for member in facts.of(Member)}
    torn = {name for name in joined if name and name.startswith(("START", "COMPLETE"))}
    odd = {name for fact in facts.speakers if (name := fact.origin.host) and (name not in joined or name in torn)}
    odd = {name for name in odd if len(name) <= _LONGEST_NAME}
    tails = {name: its for name in odd if (its := [name[cut:] for cut in range(1, len(name)) if name[cut:] in joined])}
    if not tails:
        return {}
    processes = {(fact.origin.host, fact.origin.pid) for fact in facts if fact.origin.host and fact.origin.pid}
    return {name: tail for name, pid in processes for tail in tails.get(name, ()) if (tail, pid) in processes}


def _nodes_of_indexed_pods(pods: dict[str, str | None]) -> dict[str, str]:
    """Pod `train-1-x7k2p` of an Indexed Job calls its host `train-1`. So does its replacement, on any node."""
    nodes: dict[str, set[str | None]] = defaultdict(set)
    for pod, node in pods.items():
        if found := _INDEXED_POD.fullmatch(pod):
            nodes[found[1]].add(node)
    return {name: node for name, (node, *others) in nodes.items() if node and not others}


class Hosts:
    def __init__(self, facts: Facts) -> None:
        self._names: dict[str, str] = {}
        self._pods: dict[str, str | None] = {}  # each with its node, where that is known
        self._addresses: dict[str, set[str]] = defaultdict(set)
        self._printed_by: dict[Stream, set[str]] = defaultdict(set)
        self._in_path: dict[str, str | None] = {}
        self._stated: dict[str | tuple[Stream, bool], str | None] = {}
        self._glued = _glued_names(facts)
        self.collected = Collected(facts)
        # Slurm's name for a node need not be the one that its processes print, which several nodes can even share.
        printed = {(_key(its.settings.get("hostname", its.host)), its.host) for its in self.collected.all}
        self._shared = {name for name, count in Counter(name for name, _ in printed).items() if count > 1}
        self._shared |= {"localhost"} if printed else set()
        self._names |= {_key(host): host for _, host in printed}
        self._nodes = {name: host for name, host in printed if name not in self._shared}
        for record in facts.of(SlurmRecord):
            for name in record.hosts:
                self._names.setdefault(_key(name), name)
        with_task = (end for end in facts.of(Exit) if end.origin.task is not None)
        with_address = (process for process in facts.of(Process) if process.address)
        for fact in (*facts.speakers, *with_task, *with_address):
            self._learn(fact)
        self._nodes = _nodes_of_indexed_pods(self._pods) | self._nodes
        self._with_node_evidence = {self.stated(fact) for fact in facts.speakers if not from_job(fact)}

    def has_node_evidence(self, host: str) -> bool:
        return host in self._with_node_evidence

    def canonical(self, name: str) -> str:
        """In Kubernetes a process gives its pod's name as its host's; this gives the node."""
        name = self._glued.get(name, name)
        name = self._pods.get(_key(name)) or self._nodes.get(_key(name)) or name
        return self._names.get(_key(name), name)

    def node_of_pod(self, pod: str) -> str | None:
        return self.canonical(pod) if self._pods.get(_key(pod)) else None

    def by_address(self, peer: str) -> str | None:
        """The host that a peer's address or name stands for."""
        if IP_ADDRESS.fullmatch(peer):
            owners = self._addresses.get(peer, set())
            return self.canonical(*owners) if len(owners) == 1 else None
        return self.canonical(peer) if self._is_known(peer) else None

    def stated(self, fact: Fact) -> str | None:
        """The host that the line, its launcher's label or its file's path gives."""
        if self._shared and _key(fact.origin.host or "") in self._shared and (host := self._collected_on(fact)):
            return host
        key = fact.origin.host or (stream_of(fact), from_job(fact))
        try:
            return self._stated[key]
        except KeyError:
            return self._stated.setdefault(key, self._work_out(fact))

    def _work_out(self, fact: Fact) -> str | None:
        name = fact.origin.host or self._pods.get(self.pod(fact) or "")
        if not name and (fact.origin.label or fact.origin.task is not None):
            name = self.sole_printer(fact)
        if not name and fact.origin.label and fact.origin.label != "localhost":
            name = self.by_address(fact.origin.label) or fact.origin.label
        if not name and self.collected.holding(fact.at.file):
            return self._collected_on(fact)
        if not name and (name := self._named_in_path(fact.at.file)) and self._pods.get(name, name) is None:
            return None  # the file is named for a pod whose node is unknown
        if not name and len(self._printed_by.get(stream_of(fact), ())) == 0:
            name = paths.host_like_folder(fact.at.file)
        return name and self.canonical(name)

    def sole_printer(self, fact: Fact) -> str | None:
        """The host of the other lines in this one's stream, if they have only one."""
        printers = self._printed_by.get(stream_of(fact), set())
        return self.canonical(*printers) if len(printers) == 1 else None

    def pod(self, fact: Fact) -> str | None:
        if fact.origin.pod or not self._pods:
            return fact.origin.pod
        names = (fact.origin.host, self._named_in_path(fact.at.file) if from_job(fact) else None)
        return next((_key(name) for name in names if name and _key(name) in self._pods), None)

    def _collected_on(self, fact: Fact) -> str | None:
        file, collection = fact.at.file, self.collected.holding(fact.at.file)
        printers = set(map(self.canonical, self._printed_by.get(stream_of(fact), set()) - self._shared))
        is_of_many = self.collected.may_be_any_hosts(file) or len(printers) > 1
        return self.canonical(collection.host) if collection and not is_of_many else None

    def _is_known(self, name: str) -> bool:
        return _key(name) in self._names or _key(name) in self._pods

    def _named_in_path(self, file: str) -> str | None:
        if file not in self._in_path:
            name = paths.known_name_in(file, self._is_known)
            # One node's name on a file in which several print, such as the head node's, says nothing of a line.
            shared = len(self._printed_by.get((file, None, None, None), ())) > 1
            self._in_path[file] = _key(name) if name and not shared else None
        return self._in_path[file]

    def _learn(self, fact: Fact) -> None:
        host, pod = self._glued.get(fact.origin.host or "", fact.origin.host), fact.origin.pod
        if pod:
            self._pods[pod] = self._pods.get(pod) or (None if from_job(fact) else host)
        if not host:
            return
        host = host.removesuffix(".localdomain")
        if len(host) < len(self._names.setdefault(_key(host), host)):
            self._names[_key(host)] = host
        if from_job(fact):
            self._printed_by[stream_of(fact)].add(_key(host))
            if isinstance(fact, Exit) and fact.origin.task is not None:
                self._printed_by[fact.at.file, None, None, None].add(_key(host))
        if isinstance(fact, Process) and fact.address:
            self._addresses[fact.address].add(_key(host))
        if fact.origin.label:
            self._addresses[fact.origin.label].add(_key(host))
