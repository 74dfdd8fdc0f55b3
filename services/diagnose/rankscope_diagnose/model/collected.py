"""What the manifests of `rankscope collect` say: whose each folder is, and when and how the command ran there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from rankscope_diagnose.model.facts import Facts
from rankscope_schemas.facts.base import Clock, Fact, Place, Stamp
from rankscope_schemas.facts.job import Error, Exit, Setting
from rankscope_schemas.facts.node import Boot
from rankscope_schemas.facts.signs import Sign
from rankscope_schemas.report import Input

_MANIFEST = "manifest.json"
_COMMANDS_OWN = "job/"  # its output, dumps and stacks; the other files are the output of tools
# The first two are for people. The others hold only a banner until their first interval has passed.
_MAY_BE_UNREAD = ("system.txt", "nvidia-smi-pmon.txt", "mpstat.txt", "pidstat.txt", "iostat.txt")
# How a job fails for want of a working driver, here or on a peer.
_NO_REASON = (Sign.NO_DEVICE, Sign.GPU_CALL_FAILED, Sign.COMMUNICATION_FAILED, Sign.PEER_GONE, Sign.CHILD_FAILED)


@dataclass(slots=True)
class Collection:
    """One host's folder."""

    folder: str
    host: str
    settings: dict[str, str] = field(default_factory=dict)
    exit: Exit | None = None

    @property
    def has_command(self) -> bool:
        return "command_started" in self.settings

    @property
    def has_failed(self) -> bool:
        return bool(self.exit and self.exit.code and not self.exit.stopped)

    def moment(self, name: str) -> Place | None:
        """`started` or `ended`, as a place that a timeline can read."""
        try:
            time = datetime.fromisoformat(self.settings.get(f"command_{name}", ""))
        except ValueError:
            return None
        offset_s = int(offset.total_seconds()) if (offset := time.utcoffset()) else 0
        return Place("", None, "", Stamp(time.timestamp() + offset_s, Clock.ZONED, offset_s))

    def is_from_tool(self, file: str) -> bool:
        return "/" not in (name := file.removeprefix(self.folder)) and name != _MANIFEST


class Collected:
    def __init__(self, facts: Facts) -> None:
        self._by_folder: dict[str, Collection] = {}
        for boot in facts.of(Boot):
            if boot.origin.host and boot.at.file.rpartition("/")[2] == _MANIFEST:
                its = Collection(boot.at.file.removesuffix(_MANIFEST), boot.origin.host)
                self._by_folder[its.folder] = its
                for fact in facts.by_file[boot.at.file]:
                    if isinstance(fact, Setting):
                        its.settings[fact.name] = fact.value
                    elif isinstance(fact, Exit):
                        its.exit = fact
        self.all = list(self._by_folder.values())

    def holding(self, file: str) -> Collection | None:
        if not self._by_folder:
            return None
        folder = file[: file.rfind("/") + 1]
        # The command's own files are at most two folders deep.
        outer = folder[: folder.rfind(f"/{_COMMANDS_OWN}") + 1]
        is_commands = folder.startswith(outer + _COMMANDS_OWN)
        return self._by_folder.get(folder) or (self._by_folder.get(outer) if is_commands else None)

    def may_be_any_hosts(self, file: str) -> bool:
        """Under `collect -- srun ...`, one host's folder holds the output of all."""
        its = self.holding(file)
        return bool(its and its.settings.get("command_spans_hosts") == "true" and not its.is_from_tool(file))

    def wrote(self, fact: Fact) -> bool:
        """Whether the fact is a manifest's."""
        return fact.at.file.removesuffix(_MANIFEST) in self._by_folder

    def needs_no_reader(self, state: Input) -> bool:
        its = self.holding(state.file)
        return bool(its and state.state == "unrecognised" and state.file.startswith(_MAY_BE_UNREAD, len(its.folder)))

    def has_all_output(self, inputs: Sequence[Input], world_size: int | None) -> bool:
        """Outside Slurm nothing says how many hosts there were, so ranks that are not seen may be another's."""
        holders = (self.holding(state.file) for state in inputs if f"/{_COMMANDS_OWN}std" in f"/{state.file}")
        commands, expected = self._commands()
        return any(holders) and (len(commands) >= expected if expected else not world_size)

    def without_idle_complaints(self, errors: list[Error]) -> list[Error]:
        """nvidia-smi on a broken driver prints what a job would. It counts only for a failure with no other reason."""
        of_tools = {
            id(error): its
            for error in (errors if self.all else ())
            if (its := self.holding(error.at.file)) and its.has_command and its.is_from_tool(error.at.file)
        }
        if not of_tools:
            return errors
        has_reason = any(e.raised and e.sign not in _NO_REASON and id(e) not in of_tools for e in errors)
        return [e for e in errors if id(e) not in of_tools or (of_tools[id(e)].has_failed and not has_reason)]

    @property
    def finish(self) -> Place | None:
        """Only if the command ended well, and by itself, on every host that it ran on."""
        commands, expected = self._commands()
        clean = [its.exit for its in commands if its.exit and its.exit.code == 0 and not its.exit.stopped]
        return clean[0].at if clean and len(clean) >= max(len(commands), expected) else None

    def _commands(self) -> tuple[list[Collection], int]:
        """The folders in which the command ran, and on how many hosts Slurm started it, or 0."""
        commands = [its for its in self.all if its.has_command]
        counts = (int(count) for its in commands if (count := its.settings.get("command_hosts", "")).isdecimal())
        return commands, max(counts, default=0)
