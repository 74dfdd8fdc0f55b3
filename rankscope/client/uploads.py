"""Turns sources into the file parts of a request, with one file open at a time."""

import io
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import IO, cast

from rankscope_bundle.errors import InputError, os_reason
from rankscope_bundle.sources import Source
from rankscope_bundle.text import BLOCK_BYTES, text_blocks
from rankscope_bundle.walk import is_packed

Part = tuple[str, tuple[str, IO[bytes], str]]

# A binary file above this is a checkpoint or a core dump, not evidence. Flight recorder dumps are a few MB.
LARGEST_BINARY_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20
_MOST_PIPE_BYTES_IN_MEMORY = 16 << 20


def file_parts(sources: Sequence[Source], warn: Callable[[str], None]) -> list[Part]:
    """Leaves out, with a warning, what cannot be opened. Raises `InputError` if that is everything."""
    parts: list[Part] = []
    problems = []
    for source in sources:
        try:
            start = _start_of_large_binary(source)
        except InputError as error:
            problems.append(f"{source.name}: {error}")
            continue
        if start:
            warn(f"{source.name}: a large binary file, so only its start is sent")
        file = io.BytesIO(start) if start else cast(IO[bytes], _LazyFile(source))
        parts.append(("files", (source.name, file, "application/octet-stream")))
    if not parts:
        raise InputError("; ".join(problems[:5]))
    for problem in problems:
        warn(f"{problem}; it is not sent")
    return parts


def _start_of_large_binary(source: Source) -> bytes | None:
    """The start is all that the server would read, and it keeps the file in the report's list of inputs."""
    try:
        if not source.problem and not (source.path and source.path.is_file()):
            return None  # a pipe can be opened only once
        with source.open() as file:
            if os.fstat(file.fileno()).st_size <= LARGEST_BINARY_BYTES:
                return None
            start = file.read(BLOCK_BYTES)
            file.seek(0)
            return None if is_packed(start) or any(text_blocks(file)) else start
    except OSError as error:
        raise InputError(os_reason(error)) from error


class _LazyFile:
    """Open only while it is being sent. It has no length, so a log that is still growing cannot break the request.

    Once it has been sent whole, it ends at the same place again: a repeated request must be the same request.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._size_bytes = source, sys.maxsize
        self._copy = self._copy_of_pipe() if source.size_bytes is None else None
        self._chunks = self._from_the_start()

    def seek(self, _start: int) -> None:
        self._chunks.close()
        self._chunks = self._from_the_start()

    def read(self, _size: int) -> bytes:
        return next(self._chunks, b"")

    def _copy_of_pipe(self) -> IO[bytes]:
        """A pipe can be read only once, and may pause for longer than a server waits."""
        with _naming(self._source), self._source.open() as pipe:
            copy = tempfile.SpooledTemporaryFile(_MOST_PIPE_BYTES_IN_MEMORY)  # noqa: SIM115 - it lives as long as this
            weakref.finalize(self, copy.close)
            shutil.copyfileobj(pipe, copy, _CHUNK_BYTES)
        return copy

    def _from_the_start(self) -> Generator[bytes, None, None]:
        sent_bytes = 0
        if self._copy:
            self._copy.seek(0)
        with _naming(self._source), nullcontext(self._copy) if self._copy else self._source.open() as file:
            while chunk := file.read(min(_CHUNK_BYTES, self._size_bytes - sent_bytes)):
                sent_bytes += len(chunk)
                yield chunk
        self._size_bytes = sent_bytes


@contextmanager
def _naming(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from error
    except OSError as error:
        raise InputError(f"{source.name}: {os_reason(error)}") from error
