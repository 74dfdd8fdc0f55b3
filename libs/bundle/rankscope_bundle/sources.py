"""Turns the paths that a user gives into named files."""

import os
import stat
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from io import BufferedReader
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import cast

from rankscope_bundle.errors import InputError, os_reason
from rankscope_bundle.limits import FILES
from rankscope_bundle.names import clean_name, is_litter

# A file, and why it cannot be read, if that is known already.
_Found = tuple[Path, str | None]


@dataclass(frozen=True, slots=True)
class Source:
    """One file, under the name that reports give it. A `path` of None is standard input."""

    name: str
    path: Path | None
    problem: str | None = None

    @property
    def size_bytes(self) -> int | None:
        """None for what can be read only once, such as a pipe."""
        try:
            status = self.path.stat() if self.path else None
        except OSError:
            return 0
        return status.st_size if status and stat.S_ISREG(status.st_mode) else None

    def open(self) -> AbstractContextManager[BufferedReader]:
        """Raises `InputError` with the reason alone: the caller has the name."""
        if self.problem:
            raise InputError(self.problem)
        if self.path is None:
            if sys.stdin is None:
                raise InputError("standard input is closed")
            return nullcontext(cast(BufferedReader, sys.stdin.buffer))
        try:
            return self.path.open("rb")
        except OSError as error:
            raise InputError(os_reason(error)) from error


def find_sources(paths: Sequence[str | Path]) -> list[Source]:
    """The files at and under `paths`, each once, named from the deepest folder that holds them all."""
    sources: list[Source] = []
    files: dict[Path, str | None] = {}
    folders: list[Path] = []
    for given in dict.fromkeys(map(str, paths)):
        if given == "-":
            sources.append(Source("stdin", None))
            continue
        try:
            mode = os.stat(given).st_mode  # noqa: PTH116 - Path("") would mean the current folder
        except OSError as error:
            raise InputError(f"{given}: {os_reason(error)}") from error
        path = _absolute(given)
        if stat.S_ISDIR(mode):
            files.update(_folder_contents(path, given))
            folders.append(path)
        elif stat.S_ISREG(mode):
            files[path] = None
            folders.append(path.parent)
        else:
            # `<(dmesg)` is /dev/fd/63, which must not pull the other names up to the root.
            sources.append(Source(clean_name(path.name), path))
    name_starts = len(os.path.commonpath(folders)) if folders else 0
    return [Source(clean_name(str(file)[name_starts:]), file, problem) for file, problem in files.items()] + sources


def _absolute(given: str) -> Path:
    """Keeps the names of links, which the user chose, unless a `..` can only be understood by following them."""
    path = Path(given)
    return path.resolve() if ".." in path.parts else path.absolute()


def _folder_contents(folder: Path, given: str) -> list[_Found]:
    found = list(islice(_search(folder), FILES.most + 1))
    if len(found) > FILES.most:
        raise InputError(f"{given}: {FILES.refusal()}")
    found.sort(key=lambda entry: entry[0].parts)
    if not found:
        raise InputError(f"{given}: the folder holds no files")
    first, problem = found[0]
    if first == folder:
        raise InputError(f"{given}: {problem}")
    return found


def _search(top: Path) -> Iterator[_Found]:
    """Enters each folder once. Links wait until last, so `latest -> run3` leaves the files their real names."""
    real_top = top.resolve()
    entered = set(map(str, real_top.parents))  # a link to one of these leads back here
    waiting = deque([(top, str(real_top))])
    while waiting:
        folder, real = waiting.popleft()
        if real in entered:
            continue
        entered.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry for entry in listing if not is_litter(entry.name)), key=attrgetter("name"))
        except OSError as error:
            yield folder, os_reason(error)
            continue
        for entry in entries:
            child = folder / entry.name
            if entry.is_file(follow_symlinks=False):
                yield child, None
            elif entry.is_dir(follow_symlinks=False):
                waiting.appendleft((child, f"{real.rstrip('/')}/{entry.name}"))
            elif os.path.isdir(child):  # noqa: PTH112 - it never raises
                waiting.append((child, str(child.resolve())))
            else:
                yield child, _problem_with(child)


def _problem_with(path: Path) -> str | None:
    try:
        return None if stat.S_ISREG(path.stat().st_mode) else "it is a pipe, socket or device, not a file"
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        return "it links to a file that does not exist" if dangling else os_reason(error)
