"""Opens sources, and unpacks the archives among them. A format is known by its content, never by its name."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, cast

from rankscope_bundle.budget import Account, Budget, Meter
from rankscope_bundle.compression import codec_of
from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import LAYERS
from rankscope_bundle.names import DistinctNames, clean_name, is_litter
from rankscope_bundle.sources import Source
from rankscope_bundle.stream import Stream
from rankscope_bundle.tars import is_tar, tar_files
from rankscope_bundle.zips import is_zip, zip_files

_NAME_LENGTH_OF_A_FILE = 256  # a longer name counts as several, since it is kept
_HEAD_BYTES = 512
_UNSUPPORTED = {b"7z\xbc\xaf\x27\x1c": "7-Zip", b"Rar!\x1a\x07": "RAR", b"\x04\x22\x4d\x18": "LZ4"}


@dataclass(frozen=True, slots=True)
class Member:
    """One file's bytes, decompressed. The stream is good until the next member; damage raises `InputError`."""

    name: str
    stream: IO[bytes]
    head: bytes  # its first half kilobyte or more, which the stream still holds

    def named(self, name: str) -> "Member":
        return self if name == self.name else replace(self, name=name)


@dataclass(frozen=True, slots=True)
class Unreadable:
    name: str
    reason: str

    def named(self, name: str) -> "Unreadable":
        return replace(self, name=name)


def walk(sources: Sequence[Source]) -> Iterator[Member | Unreadable]:
    """Every file, each under a name of its own: `<archive>/<member>`, or `<member>` if that archive is all there is."""
    names, alone, budget = DistinctNames(), is_alone(sources), Budget()
    members = (found for source in sources for found in members_of(source, alone, budget))
    return (found.named(names.claim(found.name)) for found in members)


def is_alone(sources: Sequence[Source]) -> bool:
    """A folder above a lone archive, as in node07/logs.tgz, may be all that names the host."""
    return len(sources) == 1 and "/" not in sources[0].name


def is_packed(head: bytes) -> bool:
    """Whether `walk` would unpack a file that starts with these bytes."""
    return bool(codec_of(head)) or is_zip(head) or is_tar(head)


def members_of(source: Source, alone: bool, budget: Budget | None = None) -> Iterator[Member | Unreadable]:
    """Two of them may have one name. Sources that are read together share a `budget`."""
    prefix = "" if alone else f"{source.name}/"
    try:
        with source.open() as file:
            stream = Stream(file.read1, file=file if file.seekable() else None)
            # A zip archive is read from the file itself, of which the stream knows nothing.
            size_bytes = _size_of(stream.file) if stream.file else 0
            meter = Meter(Account(budget or Budget()), lambda: size_bytes or stream.tell())
            yield from _unpack(source.name, prefix, stream, meter, layers=0)
    except InputError as error:
        yield Unreadable(source.name, str(error))


def _size_of(file: IO[bytes]) -> int:
    try:
        start, end = file.tell(), file.seek(0, io.SEEK_END)
        file.seek(start)
    except OSError:  # a file of /proc has no end to seek
        return 0
    return end - start


def _unpack(name: str, prefix: str, stream: Stream, meter: Meter, layers: int) -> Iterator[Member | Unreadable]:
    try:
        if layers > LAYERS:
            raise InputError(f"it is packed more than {LAYERS} layers deep: unpack it yourself")
        head = stream.peek(_HEAD_BYTES)
        if codec := codec_of(head):
            with codec.decompress(stream, meter) as (plain, inner):
                yield from _unpack(name, prefix, plain, inner, layers + 1)
        elif is_zip(head):
            yield from _members(zip_files(stream, meter), prefix, layers + 1)
        elif is_tar(head):
            yield from _members(tar_files(stream, meter), prefix, layers + 1)
        else:
            _refuse_unsupported(head)
            yield Member(name, cast(IO[bytes], stream), head)
    except InputError as error:
        yield Unreadable(name, str(error))


def _members(files: Iterator[tuple[str, Stream, Meter]], prefix: str, layers: int) -> Iterator[Member | Unreadable]:
    empty = True
    for path, stream, meter in files:
        if not is_litter(name := clean_name(path)):
            empty = False
            meter.account.check_bombs()
            meter.account.spend(files=(len(prefix) + len(name)) // _NAME_LENGTH_OF_A_FILE)
            yield from _unpack(prefix + name, f"{prefix}{name}/", stream, meter, layers)
    if empty:
        raise InputError("the archive holds no files")


def _refuse_unsupported(head: bytes) -> None:
    for magic, kind in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise InputError(f"{kind} is not supported: unpack it first")
