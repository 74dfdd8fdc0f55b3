"""What the guardian needs of a scheduler, in terms that fit both Kubernetes and Slurm."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol

from rankscope_catalog.aliases import may_be_one_node
from rankscope_schemas.probe import StragglerAnnotation
from rankscope_schemas.report import Model


class SchedulerUnavailable(ConnectionError):
    """The scheduler cannot be reached now."""


class Refused(Exception):
    """The scheduler refused a request about one node. Those about others may still succeed."""


@dataclass(frozen=True)
class Machine:
    """A node as its scheduler shows it."""

    name: str
    cordoned: bool = False  # or drained
    mark: str | None = None  # the id of the hold that a guardian wrote on it
    taken_over: bool = False  # someone else has set the cordon since the mark was written
    down: bool = False
    opted_out: bool = False
    has_gpus: bool = False
    boot_id: str | None = None
    booted_at: datetime | None = None
    up_since: datetime | None = None  # when it last became ready, by a reboot or otherwise
    straggler: StragglerAnnotation | Literal["unreadable"] | None = None
    preconditions: Mapping[str, str | None] = field(default_factory=dict, compare=False)  # for a change to it


@dataclass(frozen=True)
class Order:
    action: Literal["cordon", "uncordon", "unmark"]
    hold_id: str = ""
    summary: str = ""


class Notice(Model):
    """What a person should hear of: a line in the log, and on Kubernetes an Event."""

    id: str
    node: str
    at: datetime
    title: str
    message: str
    is_warning: bool


Changes = Mapping[str, Machine | None]  # None for a node that is gone


class Adapter(Protocol):
    """Any method may raise `SchedulerUnavailable` or `Refused`."""

    async def check_rights(self, enforce: bool) -> None:
        """Raises `ClusterUnusable`."""

    def follow(self) -> AsyncGenerator[tuple[Changes, bool]]:
        """For ever. The flag says that these are all the nodes, as it does the first time."""

    async def read(self, name: str) -> Machine | None: ...

    async def carry_out(self, order: Order, machine: Machine) -> None:
        """Does nothing if the scheduler can tell that the node has changed since `machine` was read."""

    async def announce(self, notice: Notice) -> None:
        """Once, however often it is called."""

    async def close(self) -> None: ...


class Fleet:
    """The nodes as last seen. That is enough to tell whether to look at one, and never enough to act on it."""

    def __init__(self, machines: Iterable[Machine] = ()) -> None:
        self.machines = {machine.name: machine for machine in machines}

    def update(self, changes: Changes, is_whole: bool) -> set[str]:
        """Returns the names of those that differ from before."""
        changes = {**dict.fromkeys(self.machines), **changes} if is_whole else changes
        changed = {name for name, machine in changes.items() if self.machines.get(name) != machine}
        for name in changed:
            if machine := changes[name]:
                self.machines[name] = machine
            else:
                del self.machines[name]
        return changed

    @property
    def size(self) -> int:
        """Of the GPU nodes: a tenth of a cluster that is mostly web servers could be all of them."""
        return sum(machine.has_gpus for machine in self.machines.values()) or len(self.machines)

    def find(self, host: str) -> str | None:
        """The scheduler's name for a host. Only such names ever reach a command or a request."""
        if host in self.machines:
            return host
        alike = [name for name in self.machines if may_be_one_node(name, host)]
        return alike[0] if len(alike) == 1 else None
