"""Pseudo-terminals, to which a program writes each line at once, where it would hold back its output to a pipe."""

import errno
import os
import termios
import tty
from contextlib import suppress


def terminal(like: int | None = None) -> tuple[int, int]:
    """The ends to read and to write. A pipe, on a host that has no terminals to give."""
    try:
        reading, writing = os.openpty()
    except OSError:
        return os.pipe()
    tty.setraw(writing)
    with suppress(termios.error):
        termios.tcsetwinsize(writing, (10_000, 500) if like is None else termios.tcgetwinsize(like))
    return reading, writing


def read(descriptor: int) -> bytes:
    """Nothing once the last writer has gone, which a terminal reports as an error."""
    try:
        return os.read(descriptor, 1 << 16)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return b""
