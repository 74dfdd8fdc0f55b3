"""Reads one file, whatever it was packed in."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, cast

from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import FACTS
from rankscope_bundle.secrets import mask
from rankscope_bundle.stream import Stream
from rankscope_bundle.text import plain, text_blocks
from rankscope_bundle.walk import Member, Unreadable
from rankscope_ingest.masking import without_secrets
from rankscope_ingest.parcels import Parcel
from rankscope_ingest.reader import WholeFileReader
from rankscope_ingest.readers import WHOLE_FILE_READERS
from rankscope_ingest.readers.layout.own_json import OWN_HEAD_BYTES, OWN_NAMES
from rankscope_ingest.scanner import FileScan
from rankscope_ingest.stretches import scan_in_stretches
from rankscope_ingest.workers import Pool
from rankscope_schemas.facts import AnyFact

# Called with the file in hand and the number of bytes just read from it.
Progress = Callable[[str, int], None]


class Outcome(NamedTuple):
    file: str
    formats: list[str]
    reason: str | None  # why it failed
    is_damaged: bool = False

    @property
    def state(self) -> Literal["read", "unrecognised", "failed"]:
        return "failed" if self.reason else "read" if self.formats else "unrecognised"


class Read(NamedTuple):
    """Of one file or several."""

    facts: list[AnyFact]
    outcomes: list[Outcome]

    @classmethod
    def nothing(cls) -> "Read":
        return cls(Parcel(), [])

    def add(self, other: "Read") -> None:
        self.facts.extend(other.facts)
        self.outcomes.extend(other.outcomes)


def read_member(member: Member | Unreadable, progress: Progress | None = None, pool: Pool | None = None) -> Read:
    if isinstance(member, Unreadable):
        return Read([], [Outcome(member.name, [], mask(member.reason), is_damaged=True)])
    head = _head_of(member)
    whole = next((reader for reader in WHOLE_FILE_READERS if reader.recognises(member.name, head)), None)
    facts, formats, reasons = _read_whole(member, whole) if whole else _scan(member, progress, pool)
    reason = "; ".join(map(mask, reasons)) or None
    return Read(without_secrets(facts), [Outcome(member.name, formats, reason, bool(reason) and _is_damaged(member))])


def _head_of(member: Member) -> bytes:
    return cast(Stream, member.stream).peek(OWN_HEAD_BYTES) if member.name.endswith(OWN_NAMES) else member.head


def _is_damaged(member: Member) -> bool:
    """A damaged stream raises at every read; after a reader's own failure, it is just at its end."""
    try:
        member.stream.read(1)
    except InputError:
        return True
    return False


def _read_whole(member: Member, reader: WholeFileReader) -> tuple[list[AnyFact], list[str], list[str]]:
    try:
        return list(reader.read(member.name, member.stream)), [reader.format], []
    except Exception as error:  # one broken file or reader never sinks the run
        reason = (
            str(error)
            if isinstance(error, InputError)
            else f"the {reader.format} reader stopped: {mask(repr(error)):.200}"
        )
        return [], [reader.format], [reason]


def _scan(member: Member, progress: Progress | None, pool: Pool | None) -> tuple[list[AnyFact], list[str], list[str]]:
    def blocks() -> Iterator[bytes]:
        for block in text_blocks(member.stream, lambda refusal: damage.append(str(refusal))):
            FACTS.check(scan.fact_count)
            yield block
            if progress:
                progress(member.name, len(block))

    scan, damage = FileScan(member.name), list[str]()
    try:
        if pool:
            scan_in_stretches(scan, blocks(), pool)
        else:
            for block in blocks():
                scan.feed(plain(block))
    except InputError as error:
        damage.append(str(error))  # what came before the damage still counts
    facts, formats, failures = scan.finish()
    return facts, formats, failures + list(dict.fromkeys(damage))
