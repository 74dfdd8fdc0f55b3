"""A forward-only stream that can look ahead, and that gives up every good byte before it reports damage."""

import io
import sys
from collections.abc import Callable
from copy import copy
from typing import IO

from rankscope_bundle.errors import InputError, os_reason

_PULL_BYTES = 1 << 20


class Stream(io.BufferedIOBase):
    """`read(n)` is short only at the end or at damage; after damage, the next call raises `InputError`.

    `pull(n)` gives at most n bytes, and none at the end. `kind` names the format in messages.
    `file` is the seekable file that `pull` reads, if there is one.
    """

    def __init__(self, pull: Callable[[int], bytes], kind: str = "file", file: IO[bytes] | None = None) -> None:
        self.file = file
        self._pull = pull
        self._kind = kind
        self._ahead = b""
        self._position = 0
        self._ended = False
        self._damage: InputError | None = None

    @property
    def is_damaged(self) -> bool:
        """Whether damage lies right after what `peek` gave."""
        return self._damage is not None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def peek(self, size: int = 1) -> bytes:
        """At least the next `size` bytes, if there are that many, without consuming them."""
        parts, missing = [self._ahead] if self._ahead else [], size - len(self._ahead)
        while missing > 0 and not self._ended:
            if part := self._next_part(min(missing, _PULL_BYTES)):
                parts.append(part)
                missing -= len(part)
        self._ahead = b"".join(parts)
        if self._damage and not self._ahead:
            raise copy(self._damage)
        return self._ahead

    def read(self, size: int | None = -1) -> bytes:
        to_the_end = size is None or size < 0
        size = sys.maxsize if size is None or to_the_end else size
        data = self.peek(size)[:size]
        if to_the_end and self._damage:
            raise copy(self._damage)
        self._ahead = self._ahead[size:]
        self._position += len(data)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(_PULL_BYTES if size < 0 else size)

    def skip(self, size: int) -> None:
        """Passes over bytes, without reading them where that is possible."""
        if self.file and size > len(self._ahead):
            self.file.seek(size - len(self._ahead), io.SEEK_CUR)
            self._ahead = b""
            self._position += size
            return
        while size > 0 and (data := self.read(min(size, _PULL_BYTES))):
            size -= len(data)

    def _next_part(self, size: int) -> bytes:
        part = b""
        try:
            part = self._pull(size)
        except Exception as error:  # each decompressor has errors of its own, and some leak ValueError
            # A copy has no traceback, which would lead back here: `diagnose` collects no cycles.
            self._damage = copy(damage(self._kind, error))
        self._ended = not part
        return part


def damage(kind: str, error: Exception) -> InputError:
    """What an error met while reading a `kind` of file means to the user."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, EOFError):
        return InputError(f"the {kind} is cut off")
    if isinstance(error, OSError) and error.errno:
        return InputError(os_reason(error))
    return InputError(f"the {kind} is damaged ({error!s:.100})")
