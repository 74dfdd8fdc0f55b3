"""Reads a tar archive from front to back."""

import tarfile
from collections.abc import Iterator
from typing import IO, cast

from rankscope_bundle.errors import InputError
from rankscope_bundle.stream import Stream, damage

_KIND = "tar archive"
_BLOCK = tarfile.BLOCKSIZE
_END_MARK = bytes(_BLOCK)
# tarfile holds an extended header in memory, whatever size it claims.
_LARGEST_HEADER_BYTES = 16 << 20


def is_tar(head: bytes) -> bool:
    if head.startswith((b"ustar\0", b"ustar  \0"), 257):
        return True
    # The oldest format has no mark, only a checksum, after a name that is padded with NUL.
    if b"\0" not in head[:_BLOCK]:
        return False
    try:
        tarfile.TarInfo.frombuf(head[:_BLOCK], "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def tar_files(stream: Stream) -> Iterator[tuple[str, Stream]]:
    """Each regular file and its bytes. Raises `InputError` at damage."""
    # Reading on past the end mark finds archives joined by `cat`, and lets a decompressor check its checksum.
    while head := stream.peek(_BLOCK):
        if is_tar(head):
            yield from _one_archive(stream)
        else:
            stream.skip(min(len(head), _BLOCK))


def _one_archive(stream: Stream) -> Iterator[tuple[str, Stream]]:
    tape = _Tape(stream)
    try:
        with tarfile.TarFile(fileobj=cast(IO[bytes], tape), encoding="utf-8") as archive:
            while entry := archive.next():
                if entry.isreg():
                    yield entry.name, _contents(archive, entry, stream)
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError, OSError) as error:
        raise damage(_KIND, error if stream.peek() else EOFError()) from error
    # tarfile takes a missing or garbled header for the end of the archive.
    if len(tape.last_read) < _BLOCK:
        raise damage(_KIND, EOFError())
    if tape.last_read != _END_MARK:
        raise damage(_KIND, ValueError("a file's header is garbled"))


def _contents(archive: tarfile.TarFile, entry: tarfile.TarInfo, stream: Stream) -> Stream:
    if entry.issparse() and (expanded := archive.extractfile(entry)):
        return Stream(expanded.read, _KIND)
    end = stream.tell() + entry.size

    # tarfile's own reader would drop the last piece of a file that is cut off, which is where a failure is told.
    def pull(size: int) -> bytes:
        left = end - stream.tell()
        if left <= 0:
            return b""
        if data := stream.read(min(size, left)):
            return data
        raise EOFError

    return Stream(pull, _KIND)


class _Tape:
    """As much of a seekable file as tarfile needs. Its own stream mode would read even what it skips."""

    def __init__(self, stream: Stream) -> None:
        self.last_read = b""
        self.tell = stream.tell
        self._stream = stream

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LARGEST_HEADER_BYTES:
            raise InputError(f"the {_KIND} is damaged (a header claims {size} bytes)")
        self.last_read = self._stream.read(size)
        return self.last_read

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self.tell():
            raise InputError(f"the {_KIND} is damaged (a header points backwards)")
        self._stream.skip(position - self.tell())
