"""Tells a message that a stream lacks from a stream that cannot answer."""

from collections.abc import Awaitable

from nats.js import api
from nats.js.errors import NotFoundError

_NO_SUCH_MESSAGE = 10037  # a stream is "not found" too, while its server stops or its cluster starts


async def message_or_none(request: Awaitable[api.RawStreamMsg]) -> api.RawStreamMsg | None:
    try:
        return await request
    except NotFoundError as error:
        if error.err_code != _NO_SUCH_MESSAGE:
            raise
        return None
