"""A request's body must keep coming, and only an upload's may be large."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

MOST_JSON_BYTES = 256 * 1024  # what it asks for travels inside an event, which NATS limits to 1 MiB
PATIENCE_S = 30
SLOWEST_BYTES_S = 4000


class Body:
    """Stands in for `receive`. Its errors are `HTTPException`s, since FastAPI turns any other into a vague 400.

    Waiting uses up the patience, and bytes earn it back: so a trickle is cut off as silence is.
    """

    def __init__(self, receive: Receive, is_upload: bool) -> None:
        self._receive, self._is_upload = receive, is_upload
        self._patience_s: float = PATIENCE_S
        self._size_bytes, self._has_ended = 0, False

    async def __call__(self) -> Message:
        if self._has_ended:  # what can still come is that the client has left
            return await self._receive()
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._patience_s
        try:
            async with asyncio.timeout_at(deadline):
                message = await self._receive()
        except TimeoutError:
            detail = f"the body stopped, or came at less than {SLOWEST_BYTES_S:,} bytes a second"
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        size_bytes = len(message.get("body", b""))
        self._patience_s = min(deadline - clock() + size_bytes / SLOWEST_BYTES_S, PATIENCE_S)
        self._size_bytes += size_bytes
        self._has_ended = not message.get("more_body")
        if self._size_bytes > MOST_JSON_BYTES and not self._is_upload:
            raise HTTPException(413, f"a JSON body may take {MOST_JSON_BYTES:,} bytes")
        return message
