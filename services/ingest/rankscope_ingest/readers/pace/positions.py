"""Where a step line stands in the run."""

import re

from rankscope_ingest.readers.pace.clocks import Position
from rankscope_ingest.readers.pace.shapes import where

_COUNT = r"(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})\b"
# step: 2,950      iteration      470/     500      Iter(train) [178/300]
STEP = re.compile(
    rf"""(?i)\b(?<!\bs/)(?<!ms/)(?<!per )(?:global_step|step|iteration|iter(?:\(train\))?)['"]?[ :=\[]+{_COUNT}(?!\.)(?: */ *{_COUNT})?"""
)
# epoch    8      epoch(train) [8][50/733]      'epoch': 8.25      train: 8 [  50/1251
_EPOCH = re.compile(r"(?:epoch(?:\(train\))?|train(?=: \d+ \[))\W{1,6}(\d{1,9})")
# steps: 50      batch 50      [  50/733]      [ 6400/60000 (11%)], which may count samples. In [3/300][50/733] the first is the epoch.
_COUNTER = re.compile(r"\b(?:steps|batch(?:_idx)?)[ :=]+(\d{1,12})\b(?!\.)|\[ *(\d{1,12})/ *\d+(\](?! ?\[ *\d+/)| \()")


def count(text: str, digits: slice | None) -> int | None:
    return int(text[digits].replace(",", "")) if digits else None


class Counters:
    """Where a line in lower case, and so every line of its shape, says how far the run is."""

    def __init__(self, shape: str) -> None:
        found = _COUNTER.search(shape)
        self._counter = where(found, 1) or where(found, 2)
        self._counts_steps = bool(found and found[3] != " (")
        self._epoch = where(_EPOCH.search(shape), 1)

    def position(self, text: str, step: int | None) -> tuple[Position | None, bool]:
        """Where the line stands in the run, and whether that is surely counted in steps."""
        epoch = int(text[self._epoch]) if self._epoch else None
        if step is not None:
            return Position(epoch, step), True
        return Position(epoch, int(text[self._counter])) if self._counter else None, self._counts_steps
