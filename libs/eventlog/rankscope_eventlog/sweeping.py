"""Which blobs may be swept away. A blob is written before the event that names it, so a young one never is.

A retry may come to name an old blob. It writes the blob again first, and that makes it young.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

GRACE = timedelta(hours=1)  # from a blob to its event is one request, and clocks differ by far less
RENEWED_AFTER = GRACE / 6
_QUEUES = "queues"  # in place of a run's id, for the blobs that belong to no run


def is_of_a_run(key: str) -> bool:
    return key.partition("/")[0] != _QUEUES


@dataclass(frozen=True)
class Sweep:
    before: datetime  # what was written since is left alone
    is_needed: Callable[[str], Awaitable[bool]]  # by key

    async def takes(self, key: str, written_at: datetime) -> bool:
        return written_at < self.before and is_of_a_run(key) and not await self.is_needed(key)
