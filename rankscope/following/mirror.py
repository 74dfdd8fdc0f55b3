"""A copy of growing files that ends at a line's end, and stands still while it is read or sent."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

from rankscope_bundle.errors import InputError, os_reason
from rankscope_bundle.sniff import is_text, wide_encoding
from rankscope_bundle.sources import Source, find_sources
from rankscope_bundle.walk import is_packed

# train.log.1      train.log-20260303.gz      train.log.old
_ROTATED_SUFFIX = re.compile(r"[.-](?:\d[\d_-]*|old|bak)(?:\.(?:gz|xz|zst|bz2))?")
_PIECE_BYTES = 1 << 20
_COMPARED_BYTES = 4096


@dataclass
class _Copy:
    path: Path
    seen: tuple[int, ...] = ()  # the original's inode, size and time
    size: int = 0
    is_text: bool = True  # anything else is not copied: it may be a checkpoint


class Mirror:
    def __init__(self, paths: Sequence[str], folder: Path, warn: Callable[[str], None]) -> None:
        """Raises `InputError` for a path that cannot be followed."""
        self._paths, self._folder, self._warn = [Path(path) for path in paths], folder, warn
        self._written_ns: dict[Path, int] = {}  # when each named file was last written, as the following began
        for given, path in zip(paths, self._paths, strict=True):
            try:
                status = None if given == "-" else os.stat(given)  # noqa: PTH116 - Path("") is the current folder
            except OSError as error:
                raise InputError(f"{given}: {os_reason(error)}") from error
            if not status or not (path.is_file() or path.is_dir()):
                raise InputError(f"{given}: --follow takes files and folders, and no pipe")
            if path.is_file():
                self._written_ns[path] = status.st_mtime_ns
        self._copies: dict[str, _Copy] = {}
        self._numbers = count()
        self.sources: list[Source] = []
        self.writes = 0  # changes seen in the originals
        self.version = 0  # changes of the copy

    def refresh(self, to_the_end: bool = False) -> None:
        """`to_the_end` takes an unfinished last line too. Where no file is left, the last copy stays."""
        if not (found := self._find()):
            return
        for name in self._copies.keys() - {source.name for source in found}:
            self._copies.pop(name).path.unlink(missing_ok=True)
        sources = [self._refreshed(source, to_the_end) for source in found]
        self.version += sources != self.sources
        self.sources = sources

    @property
    def has_content(self) -> bool:
        return any(source.size_bytes for source in self.sources)

    def _find(self) -> list[Source]:
        paths = [*self._paths, *(older for path in self._written_ns for older in self._rotated(path))]
        for candidates in (paths, (path for path in paths if _holds_files(path))):
            with suppress(InputError):  # a folder is still empty, or a file is being rotated
                return [one for one in find_sources(list(candidates)) if not self._is_own(one)]
        return []

    def _is_own(self, source: Source) -> bool:
        return bool(source.path and source.path.is_relative_to(self._folder))

    def _rotated(self, path: Path) -> list[Path]:
        """Not those from before the following began, which may be another job's."""
        found = []
        with suppress(OSError):
            for other in sorted(path.parent.iterdir()):
                is_named_so = other.name.startswith(path.name) and _ROTATED_SUFFIX.fullmatch(other.name, len(path.name))
                if is_named_so and other.is_file() and other.stat().st_mtime_ns >= self._written_ns[path]:
                    found.append(other)
        return found

    def _refreshed(self, source: Source, to_the_end: bool) -> Source:
        if not (copy := self._copies.get(source.name)):
            copy = self._copies[source.name] = _Copy(self._folder / str(next(self._numbers)))
        try:
            with source.open() as original:  # not only `stat`: NFS looks for news when a file is opened
                status = os.fstat(original.fileno())
                if (seen := (status.st_ino, status.st_size, status.st_mtime_ns)) != copy.seen or to_the_end:
                    self.writes += seen != copy.seen
                    self._catch_up(source.name, original, status.st_size, copy, to_the_end)
                    self.version += not copy.is_text and seen != copy.seen
                    copy.seen = seen
        except InputError as error:
            if not copy.seen:
                return Source(source.name, source.path, str(error))
        return Source(source.name, copy.path) if copy.is_text else source

    def _catch_up(self, name: str, original: IO[bytes], size: int, copy: _Copy, to_the_end: bool) -> None:
        head = original.read(1 << 16)
        copy.is_text = not is_packed(head) and not wide_encoding(head) and is_text(head)
        with copy.path.open("a+b") as target:
            if not _starts_with(original, target, copy.size, whole=to_the_end):
                self._warn(f"{name} was truncated or replaced, and is read from its start again")
                copy.size, self.version = target.truncate(0), self.version + 1
            if copy.is_text:
                end = size if to_the_end else _last_line_end(original, copy.size, size)
                original.seek(copy.size)
                while piece := original.read(max(0, min(_PIECE_BYTES, end - copy.size))):
                    copy.size, self.version = copy.size + target.write(piece), self.version + 1


def _holds_files(path: Path) -> bool:
    with suppress(InputError):
        return bool(find_sources([path]))
    return False


def _starts_with(original: IO[bytes], copy: IO[bytes], size: int, whole: bool) -> bool:
    """A file that was truncated may have outgrown its copy since. Only the last look compares every byte."""
    starts = range(0, size, _PIECE_BYTES) if whole else (0, max(0, size - _COMPARED_BYTES))
    for start in starts:
        length = min(_PIECE_BYTES if whole else _COMPARED_BYTES, size - start)
        original.seek(start)
        copy.seek(start)
        if original.read(length) != copy.read(length):
            return False
    return True


def _last_line_end(file: IO[bytes], start: int, end: int) -> int:
    """A progress bar ends its lines with a carriage return."""
    while end > start:
        file.seek(begin := max(start, end - _PIECE_BYTES))
        piece = file.read(end - begin)
        if length := max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1:
            return begin + length
        end = begin
    return start
