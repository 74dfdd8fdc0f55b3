"""Hyperscan databases, kept in the user's cache folder: compiling one takes as long as reading 100 MB of logs."""

import hashlib
import os
import platform
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import hyperscan

_DIGEST_BYTES = 32


def compiled(patterns: Sequence[str], flags: Sequence[int]) -> hyperscan.Database:
    """Each pattern's id is its index. A cache that is damaged, or of another machine or version, is made again."""
    key = hashlib.sha256(repr((patterns, flags, platform.machine())).encode()).hexdigest()
    with suppress(OSError, RuntimeError, hyperscan.error):
        return _load(_folder() / f"{key[:32]}.hsdb")
    database = hyperscan.Database()
    database.compile(
        expressions=[pattern.encode() for pattern in patterns], ids=list(range(len(patterns))), flags=list(flags)
    )
    with suppress(OSError, RuntimeError):  # a batch job may have no home, or one that it cannot write to
        _save(_folder() / f"{key[:32]}.hsdb", hyperscan.dumpb(database))
    return database


class Clues:
    """Tells in one pass which of some patterns a text holds. Safe to share between threads."""

    def __init__(self, patterns: Sequence[str], *, any_case: bool = False) -> None:
        flags = hyperscan.HS_FLAG_SINGLEMATCH | (hyperscan.HS_FLAG_CASELESS if any_case else 0)
        self._database = compiled(patterns, [flags] * len(patterns))
        self._per_thread = threading.local()

    def found_in(self, data: bytes) -> list[int]:
        """The patterns' indexes, in order."""
        try:
            scratch = self._per_thread.scratch
        except AttributeError:
            scratch = self._per_thread.scratch = hyperscan.Scratch(self._database)
        found: list[int] = []
        self._database.scan(data, _note, 0, found, scratch)
        found.sort()
        return found


def _note(number: int, _start: int, _end: int, _flags: int, found: Any) -> None:
    found.append(number)


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rankscope"


def _load(path: Path) -> hyperscan.Database:
    with path.open("rb") as file:
        # Hyperscan trusts what it loads.
        if os.fstat(file.fileno()).st_uid != os.getuid():
            raise PermissionError(path)
        digest, content = file.read(_DIGEST_BYTES), file.read()
    if hashlib.sha256(content).digest() != digest:
        raise OSError(f"{path} is damaged")
    database = hyperscan.loadb(content, hyperscan.HS_MODE_BLOCK)
    hyperscan.Scratch(database)  # fails where it was compiled for instructions that this CPU lacks
    return database


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(f".{platform.node()}.{os.getpid()}")
    try:
        partial.write_bytes(hashlib.sha256(content).digest() + content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
