"""Reads a zip archive, and tells it from a PyTorch checkpoint, which is one too."""

import copy
import lzma
import re
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import BufferedIOBase
from itertools import pairwise
from operator import attrgetter
from typing import IO, cast

from rankscope_bundle.budget import Meter
from rankscope_bundle.compression import BZIP2, XZ, ZSTD, LzmaFile, Sips
from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import DEFLATE_RATIO, RATIO, ZIP_LIST_BYTES
from rankscope_bundle.stream import Stream, damage

_KIND = "zip archive"
_SPOOL_IN_MEMORY_BYTES = 16 << 20
_ENCRYPTED, _UTF8_NAME, _LZMA_HAS_END_MARK = 0x1, 0x800, 0x2
_ENTRY_HEADER_BYTES = 30
_LISTED = b"PK\x01\x02"
_CODECS = {zipfile.ZIP_BZIP2: BZIP2, 93: ZSTD, 95: XZ}

# The first entry's header, 30 bytes, then its name. PyTorch aligns each entry with an extra field called FB.
_CHECKPOINT = re.compile(rb"PK\x03\x04.{26}[^/]+/(?:data\.pkl|data/\d+|[.\w/]*version)FB", re.DOTALL)
_TENSOR = re.compile(r"([^/]+)/data/\d+")


def is_zip(head: bytes) -> bool:
    """A checkpoint is known by its first bytes, so one that is half written, or inside a stream, costs nothing."""
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not _CHECKPOINT.match(head)


def zip_files(stream: Stream, meter: Meter) -> Iterator[tuple[str, Stream, Meter]]:
    """Each regular file and its bytes. One that cannot be opened raises `InputError` when it is read."""
    with ExitStack() as stack:
        file = stream.file or _spooled(stream, stack)
        try:
            archive = stack.enter_context(zipfile.ZipFile(cast(IO[bytes], listing := _Listing(file, meter))))
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, OSError) as error:
            raise InputError(f"the {_KIND} is cut off or damaged: its list of files cannot be read") from error
        listing.is_read = True
        meter.account.spend(files=len(archive.infolist()))
        _check_layout(archive)
        names = set(archive.namelist())
        for entry in archive.infolist():
            if entry.filename.endswith("/") or stat.S_ISLNK(entry.external_attr >> 16) or _is_tensor(entry, names):
                continue
            with ExitStack() as opened:
                contents = _Contents(archive, entry, opened, meter)
                yield _name(entry), contents.stream, contents.meter


class _Listing:
    """The file, as zipfile sees it. zipfile reads the list of files at once, and makes 500 bytes of each entry."""

    def __init__(self, file: IO[bytes], meter: Meter) -> None:
        self.is_read = False
        self.seek, self.tell, self.seekable = file.seek, file.tell, lambda: True
        self._file, self._meter = file, meter

    def read(self, size: int = -1) -> bytes:
        if self.is_read:
            return self._file.read(size)
        ZIP_LIST_BYTES.check(size)
        data = self._file.read(size)
        if data.startswith(_LISTED):
            self._meter.account.expect(files=data.count(_LISTED))
        return data


def _check_layout(archive: zipfile.ZipFile) -> None:
    """Entries that share their bytes unpack to any size."""
    entries = sorted(archive.infolist(), key=attrgetter("header_offset"))
    for entry, (start, end) in zip(
        entries, pairwise([*(its.header_offset for its in entries), archive.start_dir]), strict=True
    ):
        if start + _ENTRY_HEADER_BYTES + entry.compress_size > end:
            raise InputError(f"the {_KIND} is damaged or a compression bomb: its files overlap")


def _spooled(stream: Stream, stack: ExitStack) -> IO[bytes]:
    """A zip's list of files is at its end, so one that arrives as a stream has to be kept somewhere."""
    spool = stack.enter_context(tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES))  # noqa: SIM115
    try:
        shutil.copyfileobj(stream, spool)
    except OSError as error:
        raise damage(_KIND, error) from error
    return spool


def _is_tensor(entry: zipfile.ZipInfo, names: set[str]) -> bool:
    """A checkpoint that another tool packed again has lost PyTorch's mark, but not its layout."""
    tensor = _TENSOR.fullmatch(entry.filename)
    return tensor is not None and f"{tensor[1]}/data.pkl" in names


def _name(entry: zipfile.ZipInfo) -> str:
    if not entry.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
            return entry.filename.encode("cp437").decode()
    return entry.filename


class _Contents:
    """One entry, which is opened at the first read."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, opened: ExitStack, outer: Meter) -> None:
        self._archive, self._entry, self._opened = archive, entry, opened
        self._file: BufferedIOBase | None = None
        self._packed: Stream | None = None
        self.meter = outer.inner(
            lambda: self._packed.tell() if self._packed else entry.compress_size,
            DEFLATE_RATIO if entry.compress_type == zipfile.ZIP_DEFLATED else RATIO,
        )
        self.stream = Stream(self.meter.counting(self._pull), _KIND)
        opened.callback(vars(self).clear)  # those two lead back here, and `diagnose` collects no cycles

    def _pull(self, size: int) -> bytes:
        if self._file is None:
            if self._entry.flag_bits & _ENCRYPTED:
                raise InputError(f"the {_KIND} is encrypted: unpack it with its password first")
            self.meter.expect(self._entry.file_size)
            try:
                self._file = self._opened.enter_context(self._open(self._entry))
            except NotImplementedError as error:
                raise InputError(f"the {_KIND} uses an unsupported compression: unpack it first") from error
        return self._file.read1(size)

    def _open(self, entry: zipfile.ZipInfo) -> BufferedIOBase:
        """zipfile bounds only what deflate gives at a time. Of bzip2 or LZMA, one read can fill the memory."""
        if entry.compress_type != zipfile.ZIP_LZMA and entry.compress_type not in _CODECS:
            return cast(BufferedIOBase, self._archive.open(entry))
        stored = copy.copy(entry)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
        del stored.CRC
        self._packed = packed = Stream(self._opened.enter_context(self._archive.open(stored)).read, _KIND)
        if codec := _CODECS.get(entry.compress_type):
            return codec.open(Sips(packed))
        # A version, a length and five bytes of settings. An .lzma file has those five, and then the size.
        size = b"\xff" * 8 if entry.flag_bits & _LZMA_HAS_END_MARK else entry.file_size.to_bytes(8, "little")
        return LzmaFile(Sips(packed), lzma.FORMAT_ALONE, packed.read(9)[4:] + size)
