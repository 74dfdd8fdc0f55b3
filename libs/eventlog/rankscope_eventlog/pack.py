"""An upload's files as one blob: a ZIP archive without compression, the same bytes for the same files."""

import io
import shutil
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

_ENTRY_HEADER = struct.Struct("<26xHH")  # it ends in the lengths of the name and the extra field, which follow it


class PackWriter:
    """Takes files one after another, in pieces, and holds none of their bytes in memory. Names must be distinct."""

    def __init__(self, file: IO[bytes]) -> None:
        self._archive = zipfile.ZipFile(file, "w")
        self._member: IO[bytes] | None = None

    def begin(self, name: str) -> None:
        self._end_member()
        self._member = self._archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)

    def write(self, piece: bytes) -> None:
        assert self._member, "begin() comes first"
        self._member.write(piece)

    def close(self) -> None:
        self._end_member()
        self._archive.close()

    def _end_member(self) -> None:
        if self._member:
            self._member.close()


def unpack(pack: IO[bytes], folder: Path) -> dict[str, Path]:
    """Writes the files into `folder` under numbers: a name from an upload is never used as a path."""
    paths = {}
    with zipfile.ZipFile(pack) as archive:
        for number, member in enumerate(archive.infolist()):
            paths[member.filename] = path = folder / str(number)
            with archive.open(member) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target, 1 << 20)
    return paths


@dataclass(frozen=True, slots=True)
class PackedFile:
    """A file that is read where it lies. `zipfile` would read all that a seek passes over."""

    pack: IO[bytes]
    entry: zipfile.ZipInfo

    def open(self) -> io.BufferedReader:
        self.pack.seek(self.entry.header_offset)
        lengths = _ENTRY_HEADER.unpack(self.pack.read(_ENTRY_HEADER.size))
        return io.BufferedReader(_Stretch(self.pack, self.pack.tell() + sum(lengths), self.entry.file_size))


def packed_files(pack: IO[bytes]) -> dict[str, PackedFile]:
    with zipfile.ZipFile(pack) as archive:
        return {entry.filename: PackedFile(pack, entry) for entry in archive.infolist()}


class _Stretch(io.RawIOBase):
    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self._size)[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._position)
        data = self._file.read(max(min(len(buffer), self._size - self._position), 0))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
