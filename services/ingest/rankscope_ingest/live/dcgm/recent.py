"""A node's last scrapes, kept small, and written out again for the DCGM reader."""

import json
from array import array
from collections import deque
from datetime import datetime
from typing import NamedTuple

from rankscope_ingest.live.dcgm.scrape import Scrape
from rankscope_ingest.readers.simulated import MARK

KEPT_SCRAPES = 240  # an hour at the default interval


class _Kept(NamedTuple):
    at: datetime
    simulated: bool
    series: tuple[tuple[str, str], ...]  # names and labels, shared with the scrape before while they stay the same
    values: "array[float]"


class RecentScrapes:
    def __init__(self, node: str) -> None:
        self._host_label = f"Hostname={json.dumps(node, ensure_ascii=False)}"
        self._kept: deque[_Kept] = deque(maxlen=KEPT_SCRAPES)

    def add(self, scrape: Scrape, at: datetime) -> None:
        series = tuple(sorted(scrape.series))  # the exporter's own order changes from scrape to scrape
        if self._kept and series == self._kept[-1].series:
            series = self._kept[-1].series
        self._kept.append(_Kept(at, scrape.simulated, series, array("f", map(scrape.series.__getitem__, series))))

    def text(self, start: datetime, end: datetime, most_bytes: int) -> bytes:
        """Where the span's scrapes would not fit, some of them, evenly apart: the first and the last at least."""
        kept = [scrape for scrape in list(self._kept) if start <= scrape.at <= end]
        if not kept:
            return b""
        mark = f"# {MARK}, and these readings are made up.\n" if any(scrape.simulated for scrape in kept) else ""
        longest = len(self._lines(max(kept, key=lambda scrape: len(scrape.series))))
        if len(kept) > (room := max(2, most_bytes // longest)):
            kept = [kept[place * (len(kept) - 1) // (room - 1)] for place in range(room)]
        return "".join([mark, *map(self._lines, kept)]).encode()

    def _lines(self, scrape: _Kept) -> str:
        stamp_ms = round(scrape.at.timestamp() * 1000)
        return "".join(
            f"{name}{{{labels},{self._host_label}}} {value:.7g} {stamp_ms}\n"
            for (name, labels), value in zip(scrape.series, scrape.values, strict=True)
        )
