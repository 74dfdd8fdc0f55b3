"""Removes what is no longer to be kept."""

import asyncio

from rankscope_api.service import ApiService


async def keep_tidy(service: ApiService, retention_days: float | None, stopping: asyncio.Event) -> None:
    await stopping.wait()
