"""Reads a tar archive from front to back."""

import re
import tarfile
from collections.abc import Iterator
from typing import IO, cast

from rankscope_bundle.budget import Meter
from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import TAR_HEADER_BYTES
from rankscope_bundle.stream import Stream, damage

_KIND = "tar archive"
_BLOCK = tarfile.BLOCKSIZE
_END_MARK = bytes(_BLOCK)
_PADDING_BYTES = 128 * _BLOCK
_HEADER_BYTES_OF_A_FILE = 8 * _BLOCK  # a larger header counts as several files
_PAX_TYPES = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE)
_TYPE = slice(156, 157)
# 30 mtime=1774714001.120000000
_PAX_RECORD = re.compile(rb"(\d{1,9}) [^=]{1,1024}=")
_LONG_NUMBER = re.compile(rb"(?<!\d)\d{256}")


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


def tar_files(stream: Stream, meter: Meter) -> Iterator[tuple[str, Stream, Meter]]:
    """Each regular file and its bytes. Raises `InputError` at damage."""
    # Reading on past the end mark finds archives joined by `cat`, and lets a decompressor check its checksum.
    while head := stream.peek(_BLOCK):
        if is_tar(head):
            yield from _one_archive(stream, meter)
        elif head.startswith(_END_MARK):
            ahead = stream.peek(_PADDING_BYTES)
            stream.skip((len(ahead) - len(ahead.lstrip(b"\0"))) // _BLOCK * _BLOCK)
        else:
            meter.account.spend(files=1)  # it takes as long
            stream.skip(min(len(head), _BLOCK))


def _one_archive(stream: Stream, meter: Meter) -> Iterator[tuple[str, Stream, Meter]]:
    tape = _Tape(stream)
    try:
        with tarfile.TarFile(fileobj=cast(IO[bytes], tape), encoding="utf-8") as archive:
            while entry := archive.next():
                meter.account.spend(files=1 + tape.end_headers() // _HEADER_BYTES_OF_A_FILE)
                if not stream.file:  # only unpacking passes over it
                    meter.account.expect(archive.offset - entry.offset_data)
                if entry.isreg():
                    yield entry.name, *_contents(archive, entry, stream, meter)
                # tarfile would keep every header, and copy the global ones into each later one.
                archive.members.clear()  # type: ignore[attr-defined]
                archive.pax_headers = {}
                tape.begin_headers()
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError, OSError) as error:
        raise damage(_KIND, error if stream.peek() else EOFError()) from error
    # tarfile takes a missing or garbled header for the end of the archive.
    if len(tape.last_read) < _BLOCK:
        raise damage(_KIND, EOFError())
    if tape.last_read != _END_MARK:
        raise damage(_KIND, ValueError("a file's header is garbled"))


def _contents(archive: tarfile.TarFile, entry: tarfile.TarInfo, stream: Stream, meter: Meter) -> tuple[Stream, Meter]:
    if entry.issparse() and (expanded := archive.extractfile(entry)):
        meter = meter.inner(lambda: stream.tell() - entry.offset)
        return Stream(meter.counting(expanded.read), _KIND), meter
    end = stream.tell() + entry.size

    # tarfile's own reader would drop the last piece of a file that is cut off, which is where a failure is told.
    def pull(size: int) -> bytes:
        left = end - stream.tell()
        if left <= 0:
            return b""
        if data := stream.read(min(size, left)):
            return data
        raise EOFError

    return Stream(pull, _KIND), meter


def _check_pax(records: bytes) -> None:
    """Before Python 3.11.10, long numbers and records that overlap take tarfile quadratic time (CVE-2024-6232)."""
    start = 0
    while (record := _PAX_RECORD.match(records, start)) and start + int(record[1]) > record.end():
        start += int(record[1])
    if records[start : start + 1].isdigit() or _LONG_NUMBER.search(records):
        raise InputError(f"the {_KIND} is damaged (an extended header is garbled)")


class _Tape:
    """As much of a seekable file as tarfile needs. Its own stream mode would read even what it skips."""

    def __init__(self, stream: Stream) -> None:
        self.last_read = b""
        self.tell = stream.tell
        self._stream = stream
        self._most_header_bytes = TAR_HEADER_BYTES.most
        self._header_bytes: int | None = 0  # None in a file's content
        self._is_pax_next = False

    def begin_headers(self) -> None:
        self._header_bytes, self._is_pax_next = 0, False

    def end_headers(self) -> int:
        size, self._header_bytes = self._header_bytes, None
        return size or 0

    def read(self, size: int) -> bytes:
        if size < 0:
            raise InputError(f"the {_KIND} is damaged (a header claims {size} bytes)")
        if self._header_bytes is None:
            return self._stream.read(size)
        self._header_bytes += size
        if self._header_bytes > self._most_header_bytes:  # tarfile holds them in memory, whatever size they claim
            raise TAR_HEADER_BYTES.refusal()
        self.last_read = data = self._stream.read(size)
        if self._is_pax_next and len(data) == size:
            _check_pax(data)
        self._is_pax_next = data[_TYPE] in _PAX_TYPES and is_tar(data)
        return data

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self.tell():
            raise InputError(f"the {_KIND} is damaged (a header points backwards)")
        self._stream.skip(position - self.tell())
