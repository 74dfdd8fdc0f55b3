"""Carries one of the command's streams to the user, and saves a copy that can never hold the command up."""

import os
import re
import select
import threading
import time
from pathlib import Path
from queue import SimpleQueue

from rankscope_tools.collect import terminals
from rankscope_tools.collect.manifest import Manifest
from rankscope_tools.collect.spool import Spool

_PART_BYTES = 32 << 20
_MOST_UNSAVED_BYTES = 64 << 20
# After the command's end, a `tee` that it started may still write. A daemon that it left may write for ever.
_LINGER_S = 0.5
_MOST_BUFFERED_BYTES = 1 << 20  # the largest pipe that Linux gives without privilege
# From a line's first to its last byte that no terminal is sent. With these, the whole log could be left out as binary.
_JUNK = rb"[\0\x03-\x06\x10-\x1a\x1c-\x1f]"
_BINARY = re.compile(rb"%s(?:[^\n]*%s)?" % (_JUNK, _JUNK))


class Output:
    def __init__(self, target: int, name: str) -> None:
        self._target: int | None = target
        self._name = name
        self.source, self.inlet = terminals.terminal(like=target) if os.isatty(target) else os.pipe()
        self.last_heard_s = time.monotonic()
        self._unsaved: SimpleQueue[bytes] = SimpleQueue()
        self._queued_bytes = self._saved_bytes = 0
        self._has_dropped = False
        self._closes_s: float | None = None
        self.carrier = threading.Thread(target=self._carry, daemon=True)
        self.carrier.start()

    def save_in(self, folder: Path, manifest: Manifest) -> threading.Thread:
        def save() -> None:
            spool = Spool(folder / f"{self._name}.log", _PART_BYTES)
            while data := self._unsaved.get():
                spool.write_lines(_BINARY.sub(b"<binary>", data))
                self._saved_bytes += len(data)
            cut = "it was too long or too fast to keep whole" if spool.has_gap or self._has_dropped else None
            manifest.note(self._name, "ran", cut, file=f"{folder.name}/{self._name}.log" if self._saved_bytes else None)

        return manifest.in_background(self._name, save)

    def close(self) -> None:
        """What the command wrote is still delivered."""
        self._closes_s = time.monotonic() + _LINGER_S

    def _carry(self) -> None:
        late_bytes = 0
        while late_bytes <= _MOST_BUFFERED_BYTES:
            is_late = self._closes_s is not None and time.monotonic() > self._closes_s
            if not select.select([self.source], [], [], 0 if is_late else _LINGER_S)[0]:
                if is_late:
                    break
                continue
            if not (data := terminals.read(self.source)):
                break
            self.last_heard_s = time.monotonic()
            late_bytes += len(data) * is_late
            self._keep(data)
            self._deliver(data)
        self._unsaved.put(b"")

    def _keep(self, data: bytes) -> None:
        if self._queued_bytes - self._saved_bytes > _MOST_UNSAVED_BYTES:
            self._has_dropped = True
        else:
            self._queued_bytes += len(data)
            self._unsaved.put(data)

    def _deliver(self, data: bytes) -> None:
        while data and self._target is not None:
            try:
                data = data[os.write(self._target, data) :]
            except BlockingIOError:
                select.select([], [self._target], [])
            except BrokenPipeError:
                self._target = None
            except OSError:
                return  # a full disk may have room again later
