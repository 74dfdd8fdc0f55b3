"""A NATS client that can leave a silent server."""

import asyncio

from nats.aio.client import Client

_GOODBYE_S = 2


class Link(Client):
    """nats-py sends all that it has buffered before it leaves a server, and a frozen one never takes it."""

    async def _process_op_err(self, e: Exception) -> None:
        was_connected = self.is_connected
        await super()._process_op_err(e)  # starts to reconnect
        if was_connected:
            self.hang_up()

    async def close(self) -> None:
        deadline = asyncio.get_running_loop().call_later(_GOODBYE_S, self.hang_up)
        try:
            await super().close()
        finally:
            deadline.cancel()

    def hang_up(self) -> None:
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()
