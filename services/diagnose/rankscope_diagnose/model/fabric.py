"""Each host's network ports, joined across tools, and which of them the job used."""

from bisect import insort
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any

from rankscope_diagnose.model.job import Job
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.job import Error, Transport
from rankscope_schemas.facts.network import Gid, Port, PortCounter, PortFact

# Slower Ethernet NICs speak RDMA too, but serve for management and storage.
_SLOWEST_FABRIC_GBITS_S = 100

_MOST_NEIGHBOURS = 256  # further ports of one host are virtual, and to compare each with all would take quadratic time


class Use(Enum):
    USED = auto()  # NCCL listed it on this host
    LEFT_OUT = auto()  # NCCL lists only active ports, and listed this one on other hosts alone
    LIKELY = auto()  # its twins on other hosts serve, or it once had an address on the fabric
    SPARE = auto()
    UNKNOWN = auto()


@dataclass(eq=False)
class HostPort:
    host: str | None
    machine: str  # the host, or for one with no name, where its evidence is
    device: str
    number: int
    rdma: bool
    reports: list[Port] = field(default_factory=list)
    counters: list[PortCounter] = field(default_factory=list)
    gids: list[Gid] = field(default_factory=list)
    _last_words: dict[str, Port | None] = field(default_factory=dict)

    def report(self, part: str) -> Port | None:
        """The last word on a part. Files cannot be put in order, so of theirs, one that it is not active counts."""
        if part not in self._last_words:
            last_in_files = {report.at.file: report for report in self.reports if getattr(report, part) is not None}
            self._last_words[part] = min(last_in_files.values(), key=lambda one: one.state == "active", default=None)
        return self._last_words[part]

    def get(self, part: str) -> Any:
        return getattr(self.report(part), part, None)

    @property
    def is_active(self) -> bool:
        return bool(self.get("state") == "active")

    @cached_property
    def make(self) -> tuple[object, ...]:
        """Ports that agree in this should run at one rate."""
        return self.rdma, self.get("link_layer"), self.get("model"), self.get("state")


class Fabric:
    def __init__(self, job: Job) -> None:
        self._job = job
        ports: dict[tuple[str, str, int], HostPort] = {}
        facts: list[PortFact] = [*job.of(Port), *job.of(PortCounter), *job.of(Gid)]
        for fact in sorted(facts, key=lambda fact: (fact.at.file, fact.end.line or 0)):
            host, machine = _whose(job, fact)
            if job.is_elsewhere(host):
                continue
            key = machine, fact.device, fact.number
            port = ports.get(key) or ports.setdefault(key, HostPort(host, *key, fact.rdma))
            if isinstance(fact, Port):
                port.reports.append(fact)
            elif isinstance(fact, PortCounter):
                port.counters.append(fact)
            elif isinstance(fact, Gid):
                port.gids.append(fact)
        self.ports = list(ports.values())
        # A port's twins have its name on the other hosts.
        self._twins_up: dict[tuple[str, int], Counter[bool]] = defaultdict(Counter)
        self._twins_rates: dict[tuple[object, ...], list[float]] = defaultdict(list)
        self._on_machine: dict[str, list[HostPort]] = defaultdict(list)
        self._devices: dict[tuple[str | None, str], str] = {}  # by the interface's name
        for port in self.ports:
            if port.get("state"):
                self._twins_up[port.device, port.number][port.is_active] += 1
            if rate := port.get("rate_gbits_s"):
                insort(self._twins_rates[port.device, port.number, port.make], rate)
            self._on_machine[port.machine].append(port)
            if interface := port.get("interface"):
                self._devices[port.host, interface] = port.device

        self._listed: dict[str | None, set[str]] = defaultdict(set)
        for transport in job.of(Transport):
            if transport.nics:
                self._listed[job.hosts.stated(transport)].update(transport.nics)
        self._listed_anywhere = set().union(*self._listed.values())
        self._in_errors = {(job.hosts.stated(error), error.nic) for error in job.of(Error) if error.nic}

    def rate_of_twins(self, port: HostPort) -> float | None:
        """The high median of the other rates, for a port that has a rate itself."""
        rates = self._twins_rates[port.device, port.number, port.make]
        if len(rates) < 2:
            return None
        middle = (len(rates) - 1) // 2
        return rates[middle] if rates[middle] < port.get("rate_gbits_s") else rates[middle + 1]

    def neighbours(self, port: HostPort) -> list[HostPort]:
        return [other for other in self._on_machine[port.machine][:_MOST_NEIGHBOURS] if other is not port]

    def device_of(self, host: str | None, nic: str) -> str:
        """The RDMA device behind an interface, where some tool ties the two."""
        return self._devices.get((host, nic), nic)

    def use_by_name(self, host: str | None, nic: str, *, rdma: bool = False) -> Use:
        names = {nic, self.device_of(host, nic)}
        if not spans_nodes(self._job):
            return Use.SPARE
        if names & self._listed.get(host, set()) or any((host, name) in self._in_errors for name in names):
            return Use.USED
        if names & self._listed_anywhere:
            return Use.LEFT_OUT if host in self._listed else Use.LIKELY
        # NCCL lists RDMA devices, so an interface that is tied to none may be any of them.
        return Use.SPARE if host in self._listed and (rdma or len(names) > 1) else Use.UNKNOWN

    def use(self, port: HostPort) -> Use:
        use = self.use_by_name(port.host, port.device, rdma=port.rdma)
        others = [other for other in self.neighbours(port) if other.device == port.device]
        if not port.is_active and any(other.is_active for other in others) and not self._was_in_service(port):
            return Use.SPARE  # the second port of a card whose first one serves
        if use is not Use.UNKNOWN or not port.rdma:
            return use
        if self._listed_anywhere:
            return Use.SPARE
        on_infiniband = any(other.get("link_layer") == "infiniband" for other in self.neighbours(port))
        if port.get("link_layer") == "ethernet" and on_infiniband:
            return Use.SPARE
        return Use.LIKELY if self._was_in_service(port) else Use.UNKNOWN

    def proof(self) -> Place | None:
        """A line that shows an RDMA port fit to carry a job."""
        for port in self.ports:
            is_fast = (port.get("rate_gbits_s") or _SLOWEST_FABRIC_GBITS_S) >= _SLOWEST_FABRIC_GBITS_S
            if port.rdma and port.is_active and (is_fast or port.get("link_layer") == "infiniband"):
                return next(report.at for report in port.reports if report.state)
        return None

    def _was_in_service(self, port: HostPort) -> bool:
        if any(report.state == "active" for report in port.reports):
            return True
        twins = self._twins_up[port.device, port.number]
        up, down = twins[True], twins[False] - bool(port.get("state"))  # the port itself is no twin
        if up or down:
            return up > down
        return bool(port.get("lid"))


@lru_cache(maxsize=1)
def fabric(job: Job) -> Fabric:
    return Fabric(job)


def spans_nodes(job: Job) -> bool:
    nodes = job.setting("nodes")
    return int(nodes.value) > 1 if nodes else not job.roster.only_host


def _whose(job: Job, fact: PortFact) -> tuple[str | None, str]:
    # In a copy of sysfs, the device's folder could pass for a host's.
    root, in_sysfs, _ = fact.at.file.partition(f"{fact.device}/ports/")
    host = job.node_of(PortFact(at=Place(root + "_", None, ""), device=fact.device) if in_sysfs else fact)
    return host, host or f"{root}:{fact.origin.task}"
