"""When to send the files again. All times are seconds since the following began."""

from dataclasses import dataclass
from math import inf

_SHORTEST_GAP_S = 2
# Gaps that grow by this share make a day 45 uploads, and of a log that grows evenly five times its size.
_GAP_SHARE = 0.25
# A verdict that keeps changing gets this many uploads at once, and then one in each period.
_BURST, _PERIOD_S = 10, 900


@dataclass
class Pacing:
    _sent_s: float = -inf
    _spent_until_s: float = 0

    def is_due(self, now_s: float, has_news: bool) -> bool:
        if has_news and self._spent_until_s - now_s <= (_BURST - 1) * _PERIOD_S:
            return True
        return now_s - self._sent_s >= max(_SHORTEST_GAP_S, _GAP_SHARE * self._sent_s)

    def note_upload(self, now_s: float, had_news: bool) -> None:
        self._sent_s = now_s
        if had_news:
            self._spent_until_s = min(max(self._spent_until_s, now_s) + _PERIOD_S, now_s + _BURST * _PERIOD_S)
