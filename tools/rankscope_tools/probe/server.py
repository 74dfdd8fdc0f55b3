"""`probe serve`: echoes payloads, and tests the peers in its own node file."""

import asyncio
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

from rankscope_bundle.errors import os_reason
from rankscope_tools.errors import ToolError
from rankscope_tools.probe.client import time_node
from rankscope_tools.probe.nodes import Node, join_address
from rankscope_tools.probe.protocol import CHUNK_BYTES, Greeting, Timing, Trial, receive, send, this_machine

MOST_CONNECTIONS = 128  # each holds up to 1 MiB and two of the usual 1,024 open files; a run needs a few
_BACKLOG = 512
_REQUEST_WITHIN_S = 10  # a client asks at once, but a lossy link may have to send it again
_GRACE_S = 1  # so that the client's time runs out first


class Server:
    def __init__(self, peers: Sequence[Node]) -> None:
        self._peers = {peer.name: peer for peer in peers}
        self._clients: set[asyncio.Task[None]] = set()

    async def run(self, listener: socket.socket, stopping: asyncio.Event) -> None:
        server = await asyncio.start_server(self._accept, sock=listener, limit=CHUNK_BYTES, backlog=_BACKLOG)
        await stopping.wait()
        server.close()
        for client in self._clients:
            client.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        is_busy = len(self._clients) >= MOST_CONNECTIONS
        send(writer, Greeting(rankscope_probe=1, machine=this_machine(), busy=is_busy))
        if is_busy:
            writer.close()
            return
        client = asyncio.create_task(self._serve(reader, writer))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)
        client.add_done_callback(lambda _: writer.transport.abort())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError):  # garbage, silence and a lost client all just end the connection
            async with asyncio.timeout(_REQUEST_WITHIN_S):
                test = await receive(reader, Trial)
            async with asyncio.timeout(test.timeout_s + _GRACE_S):
                if test.peer is None:
                    await _echo(reader, writer, test.payload_bytes * (1 + test.iterations))
                else:
                    send(writer, await self._test_peer(test.peer, test))
                writer.close()
                await writer.wait_closed()

    async def _test_peer(self, name: str, test: Trial) -> Timing:
        if name not in self._peers:
            why = f"its node file does not list {name}" if self._peers else "its server was started without --nodes"
            return Timing(problem=why, untested=True)
        try:
            return await time_node(self._peers[name], test.model_copy(update={"peer": None}))
        except ToolError as error:
            return Timing(problem=str(error), untested=True)


async def _echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, left: int) -> None:
    while left and (chunk := await reader.read(min(left, CHUNK_BYTES))):
        left -= len(chunk)
        writer.write(chunk)
        await writer.drain()


def serve(host: str, port: int, peers: Sequence[Node], announce: Callable[[str], None]) -> None:
    """Until SIGTERM or SIGINT. `announce` is given the address, once it is safe to connect and to signal."""

    async def until_signalled(listener: socket.socket) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        announce(join_address(*listener.getsockname()[:2]))
        await Server(peers).run(listener, stopping)

    with listen(host, port) as listener:
        asyncio.run(until_signalled(listener))


def listen(host: str, port: int) -> socket.socket:
    try:
        choices = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        reason = os_reason(error).partition(" (while")[0] if isinstance(error, OSError) else "that is no host's name"
        raise ToolError(f"cannot listen on {host!r}, port {port}: {reason}") from error
    # Connections inherit this. Without it, the end of an echo can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
