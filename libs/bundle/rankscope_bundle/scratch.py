"""Folders in $TMPDIR that do not outlast a killed process for long.

A folder in use is locked, and the kernel ends the lock with the process. So one that can be locked is nobody's.
"""

import fcntl
import hashlib
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="rankscope-"))
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # where there are no locks it keeps its first name, and is never swept
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            folder = folder.rename(folder.with_name(_prefix() + folder.name.removeprefix("rankscope-")))
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def sweep_scratch_folders() -> None:
    """Removes those that this user's dead processes left on this host."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_prefix()}*"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(descriptor).st_uid == os.geteuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(descriptor)


def _prefix() -> str:
    """It names the host, since on NFS a folder's lock does not reach other hosts."""
    return f"rankscope-scratch-{hashlib.sha256(os.fsencode(socket.gethostname())).hexdigest()[:8]}-"
