"""Tells a queue's backlog, the events from before it was first used, from those that it missed while stopped."""

import hashlib
import io
from datetime import datetime

from rankscope_eventlog.backend import Backend


async def first_use(backend: Backend, queue: str, now: datetime) -> datetime:
    """A blob is written only once, so every replica and every later start reads the first one's time."""
    key = f"queues/{hashlib.sha256(queue.encode()).hexdigest()}"
    await backend.put_blob(key, io.BytesIO(now.isoformat().encode()))
    async with backend.open_blob(key) as file:
        return datetime.fromisoformat(file.read().decode())
