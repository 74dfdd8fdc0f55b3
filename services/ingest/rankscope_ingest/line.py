"""One line of text, as readers see it."""

import json
import re
from typing import Literal

from rankscope_bundle.secrets import mask
from rankscope_bundle.text import count_lines, storable
from rankscope_ingest.prefixes import split_prefixes
from rankscope_ingest.stamps import epoch_stamp, find_stamp
from rankscope_schemas.facts.base import Origin, Place, Stamp

_LONGEST_QUOTE = 400
_LEAD_IN = 120  # kept in front of the telling words, where a long line is cut
_LONG_GAP_BYTES = 512
# A float overflows at 309 digits, and `int` refuses 4,300.
_ENDLESS_DIGITS = 300
_TEN_DIGITS = re.compile(r"\d{10}")
_ENDLESS_NUMBER = re.compile(rf"(?<!\d)\d{{{_ENDLESS_DIGITS},}}")

# {"log":"Traceback (most recent call last):\n","stream":"stderr","time":"2026-03-28T16:19:30.1Z"}   (Docker)
# {"__REALTIME_TIMESTAMP":"1774714001000000","_HOSTNAME":"node07","MESSAGE":"NVRM: Xid ..."}   (journalctl -o json)
_WRAPPED = re.compile(r'"(log|MESSAGE)" ?: ?"((?:[^"\\]++|\\.)*+)')


def _without_endless_numbers(text: str) -> str:
    """Such a run of digits is no figure of any tool. Taken out here, it need not be guarded against in each reader."""
    if not _TEN_DIGITS.search(text[:: _ENDLESS_DIGITS // 10]):
        return text
    return _ENDLESS_NUMBER.sub("\N{HORIZONTAL ELLIPSIS}", text)


class Line:
    """`text` is the whole line without colour codes or secrets, and `body` is that less its launcher prefixes."""

    __slots__ = ("_quotable", "_time", "body", "file", "hits", "number", "origin", "text")

    def __init__(
        self, file: str, number: int, text: str, hits: frozenset[str] = frozenset(), is_safe: bool = False
    ) -> None:
        """`is_safe`: whether `text` is known to hold no secret."""
        self.file = file
        self.number = number
        self.hits = hits  # the triggers that match it
        self._time: Stamp | Literal[False] | None = False  # until it is asked for
        self._quotable = self.text = text if is_safe else mask(text)
        host = self._unwrap() if text[:1] == "{" else None
        if len(text) >= _ENDLESS_DIGITS:
            self.text = _without_endless_numbers(self.text)
        self.origin, self.body = split_prefixes(self.text)
        if host:
            self.origin = Origin(host=host)

    @property
    def time(self) -> Stamp | None:
        if self._time is False:
            self._time = find_stamp(self.text)
        return self._time

    def place(self, around: str = "", time: Stamp | None = None) -> Place:
        """Quotes the line; of a long one, the piece that holds `around`."""
        text = self._quotable.strip()
        if len(text) > _LONGEST_QUOTE:
            at = text.find(around[:40])
            start = at - _LEAD_IN if at + min(len(around), _LEAD_IN) > _LONGEST_QUOTE - _LEAD_IN else 0
            text = text[start : start + _LONGEST_QUOTE].strip()
        return Place(self.file, self.number, text, time or self._time or self.time)

    def _unwrap(self) -> str | None:
        """Takes the message out of a collector's JSON record. Returns the host, if the record names it."""
        if not (found := _WRAPPED.search(self.text)):
            return None
        try:
            record = json.loads(self.text)
            message = record[found[1]]
            if "__REALTIME_TIMESTAMP" in record:
                self._time = epoch_stamp(int(record["__REALTIME_TIMESTAMP"]) / 1e6)
            else:
                self._time = find_stamp(record["time"]) or False
            self.text = mask(storable(message.rstrip("\r\n")))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            return None
        self._quotable = found[2].removesuffix("\\n")
        host = record.get("_HOSTNAME")
        return storable(host) if isinstance(host, str) else None


class Block:
    """About a megabyte of whole lines, without colour codes, and with `\\n` for CRLF. Its secrets are not masked."""

    __slots__ = ("_counted", "_number", "data", "file", "first_number")

    def __init__(self, file: str, first_number: int, data: bytes) -> None:
        self.file = file
        self.first_number = self._number = first_number
        self.data = data
        self._counted = 0

    def number_at(self, offset: int) -> int:
        """Quick for offsets that are asked for in order."""
        gap = offset - self._counted
        if gap > _LONG_GAP_BYTES:
            self._number += count_lines(self.data[self._counted : offset])
        elif gap >= 0:
            self._number += self.data.count(b"\n", self._counted, offset)
        else:
            self._number -= self.data.count(b"\n", offset, self._counted)
        self._counted = offset
        return self._number
