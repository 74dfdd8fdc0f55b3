"""A handler's error says what happens next.

- `Unavailable`, or the database's like: a dependency is down. The event is tried again until it recovers.
- An `OSError` that speaks of the machine, such as a full disk: the event is tried again for some minutes. No longer,
  for it may itself be what fills the disk.
- `Unprocessable`: the event will never be valid. It is set aside at once, with `run.failed`.
- Any other, such as a name too long, is taken for a bug. The event is tried a few times more, and then set aside.

Computing that outlasts its consumer's `longest_s` raises `Unprocessable`.
"""

import errno

from pydantic import ValidationError

_OF_THE_MACHINE = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE, errno.EACCES),
    *(errno.ENOMEM, errno.ENOBUFS, errno.EMFILE, errno.ENFILE, errno.EAGAIN),
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH),
}


class Unavailable(ConnectionError):
    """The event log cannot be reached now."""


class Unprocessable(Exception):
    """The message says why, in words for the user."""

    @classmethod
    def of(cls, event_type: str, error: ValidationError) -> "Unprocessable":
        first = error.errors()[0]
        return cls(f"{event_type} is not valid: {'.'.join(map(str, first['loc']))}: {first['msg']}")


class MissingBlob(Unprocessable):
    def __init__(self, key: str) -> None:
        super().__init__(f"the blob {key} is gone")


class CannotOpen(Exception):
    """The event log cannot be used, and waiting will not help."""


def is_outage(error: Exception) -> bool:
    """The log and the database say so in words. With a number it is the system's, as for a pipe to a dead child."""
    return isinstance(error, ConnectionError) and getattr(error, "is_outage", error.errno is None)


def may_pass(error: Exception) -> bool:
    if isinstance(error, ConnectionError | TimeoutError):
        return True
    return isinstance(error, OSError) and error.errno in _OF_THE_MACHINE
