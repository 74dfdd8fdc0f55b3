"""Reads a kernel log in any of its forms, also where it is pasted into another file."""

import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

from rankscope_ingest.line import Block, Line
from rankscope_ingest.pci import pci_address
from rankscope_ingest.prefixes import untangle
from rankscope_ingest.reader import Reader
from rankscope_ingest.readers.kernel.echoes import Echoes
from rankscope_ingest.readers.kernel.heads import HEAD_TRIGGERS, is_kernel_line, origin_of, read_boot
from rankscope_ingest.readers.kernel.messages import MESSAGES, Message
from rankscope_ingest.readers.kernel.repeats import ALIKE_WITHIN_S, LIKENESS, Repeats, Statement
from rankscope_ingest.readers.kernel.reports import (
    FRAME_TRIGGER,
    FirmwareErrors,
    HungTasks,
    NarrowLinks,
    UnresponsiveGpus,
    is_part_of_a_report,
)
from rankscope_ingest.readers.kernel.xids import NodeConditions, gist, read_gpu_name, read_xid
from rankscope_ingest.stamps import find_stamp
from rankscope_ingest.triggers import Triggers, line_end
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import Origin
from rankscope_schemas.facts.node import GpuId, GpuSeen, NodeEvent
from rankscope_schemas.facts.signs import Sign

_XID, _GPU_NAME, _BANNER = map(re.escape, ("Xid (", "NVRM: GPU at ", "Linux version "))
_WORDS = (
    *(word for message in MESSAGES for word in message.words),
    *(HungTasks.words + FirmwareErrors.words + UnresponsiveGpus.words + NarrowLinks.words),
)
# nvidia 0000:4c:00.0: AMD-Vi: Event logged      The driver's name shows that the device is a GPU.
_GPU_DRIVER = re.compile(r"\b(?:nvidia|amdgpu) [0-9a-f]{4}:\S+ (?:AMD-Vi|PCIe Bus Error)")
_OFF_THE_BUS = 79
_LONGEST_REPEAT = 400  # a longer line is quoted by its telling words, so it must be read


@dataclass(slots=True)
class _Meaning:
    """What a line says, whatever came before it."""

    statements: tuple[Statement, ...] = ()
    subject: str | None = None  # the event that it states, or with `echo` restates
    echo: Statement | None = None
    life: "_Life | None" = None  # of its host, if it has both a wall clock and an uptime
    booted_s: float = 0
    now_s: float = 0


@dataclass(slots=True)
class _Life:
    """When a host last wrote a line: at `seconds`, or at the stamp of `repeat`, which is alike."""

    seconds: float = -math.inf
    repeat: str | None = None

    @property
    def exact_s(self) -> float:
        stamp = find_stamp(self.repeat) if self.repeat else None
        return stamp.seconds if stamp else self.seconds


class _Lines(Reader):
    """The lines that `KernelLog` looks for in a block."""

    triggers = (_XID, _GPU_NAME, _BANNER, *NodeConditions.triggers, *map(re.escape, dict.fromkeys(_WORDS)))
    sampled_triggers = HEAD_TRIGGERS


@cache
def _triggers() -> Triggers:
    return Triggers([_Lines])


class KernelLog(Reader):
    """Takes blocks, so that a line that differs from an earlier one only in its time costs next to nothing."""

    format = "kernel-log"
    sampled_triggers = (*_Lines.triggers, *_Lines.sampled_triggers, FRAME_TRIGGER)
    takes_blocks = True

    def __init__(self) -> None:
        self._hung_tasks = HungTasks()
        self._reports = (self._hung_tasks, FirmwareErrors(), UnresponsiveGpus(), NarrowLinks())
        self._repeats = Repeats()
        self._echoes = Echoes(self._repeats)
        self._conditions = NodeConditions()
        self._lives: dict[Origin, _Life] = {}
        self._last_line = 0

    def read_block(self, block: Block) -> list[AnyFact]:
        if block.first_number > self._last_line + 1:
            self._hung_tasks.give_up()
        known: dict[Hashable, _Meaning] = {}
        data, position, needs_care = block.data, 0, self._needs_care()
        for start, end, hits in _triggers().hit_lines(data):
            if needs_care:
                self._follow(block, position, start)
            position, number, text = end + 1, block.number_at(start), data[start:end].decode(errors="replace")
            likeness = _likeness(text, hits.triggers) if end - start <= _LONGEST_REPEAT and not needs_care else None
            if (meaning := known.get(likeness)) and _is_same_boot(meaning, text):
                self._note(meaning, number, text)
                continue
            meaning = self._read_text(block.file, number, text, hits.triggers)
            if meaning and likeness and not is_part_of_a_report(text):
                known[likeness] = meaning
            needs_care = self._needs_care()
        self._follow(block, position, len(data))
        return self._repeats.take()

    def finish(self) -> Iterable[AnyFact]:
        self._echoes.release()
        return self._repeats.take()

    def _needs_care(self) -> bool:
        """Whether what a line means depends on the lines before it."""
        return self._hung_tasks.wants_stack or self._conditions.has_nodes

    def _follow(self, block: Block, start: int, stop: int) -> None:
        while self._hung_tasks.wants_stack and start < stop:
            end = line_end(block.data, start)
            text = block.data[start:end].decode(errors="replace")
            self._read_text(block.file, block.number_at(start), text, frozenset())
            start = end + 1

    def _read_text(self, file: str, number: int, text: str, hits: frozenset[str]) -> _Meaning | None:
        """Returns the meaning, if a line that is alike is sure to have it too."""
        self._last_line, is_record = number, text.startswith("{")
        meanings = [self._read(Line(file, number, piece, hits)) for piece in ([text] if is_record else untangle(text))]
        return meanings[0] if len(meanings) == 1 and not is_record else None

    def _read(self, line: Line) -> _Meaning | None:
        self._conditions.follow(line)
        if _XID in line.hits and self._conditions.quotes_xid(line):
            return None
        meaning = _Meaning()
        if is_kernel_line(line):
            self.recognised = True
            self._boot(line, meaning)
        reported: list[NodeEvent] = []
        if _XID in line.hits and (xid := read_xid(line)):
            meaning.statements = (Statement(xid),)
            meaning.subject = _subject(xid.origin, Sign.GPU_GONE, xid.gpu.pci) if xid.code == _OFF_THE_BUS else None
        elif _GPU_NAME in line.hits and (seen := read_gpu_name(line)):
            meaning.statements = (Statement(seen),)
        else:
            _read_message(line, meaning)
            reported = [event for report in self._reports for event in report.read(line)]
        self._note(meaning, line.number, None)
        for event in reported:
            self._repeats.add((Statement(event), line.number, None))
        return meaning

    def _note(self, meaning: _Meaning, number: int, repeat: str | None) -> None:
        if meaning.subject and meaning.echo:
            self._echoes.echoed(meaning.subject, (meaning.echo, number, repeat))
        elif meaning.subject:
            self._echoes.stated(meaning.subject, number)
        for statement in meaning.statements:
            self._repeats.add((statement, number, repeat))

    def _boot(self, line: Line, meaning: _Meaning) -> None:
        if not ((boot := read_boot(line)) and boot.at.time and (now := line.time)):
            return
        life = self._lives.setdefault(boot.origin, _Life())
        # The two clocks drift apart, so each line gives another answer. A new boot is one after the line before.
        if boot.at.time.seconds > life.exact_s:
            self._repeats.add((Statement(boot), line.number, None))
        life.seconds, life.repeat = now.seconds, None
        meaning.life, meaning.booted_s, meaning.now_s = life, boot.at.time.seconds, now.seconds


def _likeness(text: str, hits: frozenset[str]) -> Hashable:
    """The same for lines that state the same facts, at about the same time."""
    head, details = (_XID in hits and gist(text)) or (text, None)
    found = LIKENESS.match(head)
    return found and (found.groups(), details, hits)


def _is_same_boot(meaning: _Meaning, repeat: str) -> bool:
    """Whether a repeat is sure to show no new boot. If so, it is its host's latest sign of life."""
    if life := meaning.life:
        # Its wall clock, its uptime and the last sign of life are each known only roughly.
        if meaning.booted_s + 3 * ALIKE_WITHIN_S > life.seconds:
            return False
        life.seconds, life.repeat = meaning.now_s, repeat
    return True


def _read_message(line: Line, meaning: _Meaning) -> None:
    for message in _candidates(line.hits):
        if found := message.pattern.search(line.text):
            event = _event(message.sign, line, found)
            if event.pci and _GPU_DRIVER.search(line.text):
                meaning.statements = (Statement(GpuSeen(at=event.at, origin=event.origin, gpu=GpuId(pci=event.pci))),)
            meaning.subject = _subject(event.origin, event.sign, event.nic or event.pci or event.pid)
            if message.echo:
                meaning.echo = Statement(event)
            else:
                meaning.statements += (Statement(event),)
            return


@lru_cache(maxsize=1024)
def _subject(origin: Origin, sign: Sign, part: str | int | None) -> str:
    """As text, which is hashed only once."""
    return repr((origin, sign, part))


@lru_cache(maxsize=1024)
def _candidates(hits: frozenset[str]) -> tuple[Message, ...]:
    return tuple(message for message in MESSAGES if any(re.escape(word) in hits for word in message.words))


def _event(sign: Sign, line: Line, found: re.Match[str]) -> NodeEvent:
    parts = found.groupdict()
    pci = parts.get("pci2") or parts.get("pci")
    return NodeEvent(
        at=line.place(found[0]),
        origin=origin_of(line, found.start()),
        sign=sign,
        pci=pci_address(pci.replace("0x", "")) if pci else None,
        nic=parts.get("nic"),
        pid=int(parts.get("pid") or 0) or None,
        process=parts.get("process"),
    )
