"""Streams the events of a trace, through the invalid JSON that Kineto sometimes writes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import msgspec

from rankscope_bundle.errors import InputError
from rankscope_bundle.limits import LimitError
from rankscope_bundle.text import text_blocks

Thread = int | str


class Event(msgspec.Struct, gc=False):
    """Times are in microseconds. `args` is most of the text and seldom needed, so it stays undecoded."""

    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: Thread = ""
    tid: Thread = ""
    ts: float = 0
    dur: float = 0
    args: msgspec.Raw = msgspec.Raw(b"{}")


_decode_all = msgspec.json.Decoder(list[Event], strict=False).decode
_decode_one = msgspec.json.Decoder(Event, strict=False).decode
_INVALID = (ValueError, RecursionError)

_CHUNK_BYTES = 1 << 19
# Far more than the groups of the largest job, or the shapes of one operator, take.
_MOST_HELD_BYTES = 64 << 20
_EVENTS_OPEN = re.compile(rb'"traceEvents"\s*:\s*\[')
# }, { "ph": "X", "cat": "kernel",
_BETWEEN = re.compile(rb'\}\s*,\s*(?=\{\s*"(?:ph|name|cat|args|bp|ts|dur|pid|tid|id)"\s*:)')
# } ], "traceName": "/tmp/trace.json" }
_EVENTS_CLOSE = re.compile(rb'(?:\A|\})[\s,]*\](?=\s*(?:,\s*(?:["}]|\Z)|\}|\Z))')
# } {"schemaVersion": 1,      where traces were joined with cat
_NEXT_TRACE = re.compile(rb'(?<=\})\s*(?=\{\s*")')
# "ph": "X", "cat": "user_annotation", "name": "load "C:\data"", "pid": 4037, "tid": 4037, "ts": 1682.5, "dur": 68
_FIELD = re.compile(
    r'"(ph|cat|name|pid|tid|ts|dur)"\s*:\s*(?:"(.{0,4096}?)"(?=\s*(?:,\s*"\w+"\s*:|\}))|(-?[\d.]+))', re.DOTALL
)
_PHASE = re.compile(rb'"ph"\s*:')


class TraceFile:
    """One pass over a file, which holds one trace or several."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.outside = b""  # the present trace's text before and after its events
        self.cut_off = False
        self._chunks = (
            block[start : start + _CHUNK_BYTES]
            for block in text_blocks(stream)
            for start in range(0, len(block), _CHUNK_BYTES)
        )
        self._held = b""

    def next_trace(self) -> bool:
        """Moves to the first event of the next trace, if there is one."""
        if not (opening := self._find_opening()):
            return False
        self.outside, self._held = self._held[: opening.start()], self._held[opening.end() :]
        self.cut_off = True
        return True

    def batches(self) -> Iterator[list[Event]]:
        """The present trace's events. After the last, `outside` and `cut_off` are final."""
        while True:
            cut = _last_boundary(self._held)
            try:
                events = _decode_all(b"[%b]" % self._held[: cut.start() + 1]) if cut else []
                self._held = self._held[cut.end() :] if cut else self._held
            except _INVALID:
                events = self._one_by_one()
            yield events
            if not self.cut_off or not self._pull():
                break
        if self.cut_off:
            yield self._one_by_one()
        if self.cut_off and (last := _valid(self._held.rstrip(b", \t\r\n"))):
            yield [last]
        self._take_tail()

    def _pull(self) -> bool:
        if len(self._held) > _MOST_HELD_BYTES:
            raise InputError(f"the trace is damaged: {_MOST_HELD_BYTES >> 20} MiB of it hold no event")
        try:
            chunk = next(self._chunks, b"")
        except LimitError:
            raise
        except InputError:  # a cut-off gzip ends as a cut-off file does
            chunk = b""
        self._held += chunk
        return bool(chunk)

    def _find_opening(self) -> re.Match[bytes] | None:
        while not (opening := _EVENTS_OPEN.search(self._held)) and self._pull():
            pass
        return opening

    def _one_by_one(self) -> list[Event]:
        """Reads up to the end of the events, or else up to the last whole one that is held."""
        events: list[Event] = []
        text, start, ahead = self._held, 0, 0
        while True:
            between = _BETWEEN.search(text, ahead)
            piece = text[start : between.start() + 1 if between else len(text)]
            event = _valid(piece)
            if not event and (closing := _closing(piece)):
                last = piece[: closing.start() + 1]
                events += [_valid(last) or _mended(last)] if last.strip(b"], \t\r\n") else []
                self._held, self.cut_off = text[start + closing.end() :], False
                return events
            if not between:
                self._held = piece
                return events
            ahead = between.end()
            if event or not _inside_arguments(piece):
                events.append(event or _mended(piece))
                start = ahead

    def _take_tail(self) -> None:
        opening = None if self.cut_off else self._find_opening()
        seam = _NEXT_TRACE.search(self._held, 0, opening.start()) if opening else None
        end = seam.start() if seam else len(self._held)
        self.outside += b"" if self.cut_off else self._held[:end]
        self._held = self._held[end:]


def _last_boundary(text: bytes) -> re.Match[bytes] | None:
    for reach in (1 << 12, len(text)):
        if found := list(_BETWEEN.finditer(text, max(len(text) - reach, 0))):
            return found[-1]
    return None


def _valid(piece: bytes) -> Event | None:
    try:
        return _decode_one(piece)
    except _INVALID:
        return None


def _closing(piece: bytes) -> re.Match[bytes] | None:
    """The bracket that ends the events, and not one that ends a list in an event's arguments."""
    for found in _EVENTS_CLOSE.finditer(piece):
        before = piece[: found.end() - 1]
        if before.count(b"{") == before.count(b"}"):
            return found
    return None


def _inside_arguments(piece: bytes) -> bool:
    """Whether what looked like the end of an event is that of an object in a list in its arguments."""
    outside_strings = re.sub(rb'"(?:[^"\\\n]|\\.)*"', b"", piece)
    return len(piece) < 1 << 14 and outside_strings.count(b"[") > outside_strings.count(b"]") and b'"args"' in piece


def _mended(piece: bytes) -> Event:
    """Older versions escape nothing in names, and some leave an argument without a value."""
    text = piece.decode(errors="replace")
    if b"\0\0" not in piece and len(_PHASE.findall(piece)) == 1:
        with suppress(*_INVALID):
            return _decode_one(json.dumps(json.loads(text, strict=False), allow_nan=False))
        fields = {found[1]: found[3] or found[2] for found in reversed(list(_FIELD.finditer(text)))}
        fields |= {key: int(fields[key]) for key in ("pid", "tid") if re.fullmatch(r"\d{1,18}", fields.get(key, ""))}
        if fields.get("ph", "X") != "X" or fields.keys() >= {"ph", "name", "ts", "dur"}:
            with suppress(*_INVALID):
                return msgspec.convert(fields, Event, strict=False)
    raise InputError("the trace is damaged in the middle, and the events lost there would read as idle time")
