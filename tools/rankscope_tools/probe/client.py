"""One test of one server, within its time limit."""

import asyncio
import errno
import ipaddress
import os
import socket
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import perf_counter

from rankscope_bundle.errors import os_reason
from rankscope_tools.errors import ToolError
from rankscope_tools.probe.nodes import Node, is_ip
from rankscope_tools.probe.protocol import CHUNK_BYTES, Distance, Greeting, Timing, Trial, receive, send, this_machine

# A drill must clear the floor and the ratios of `judging` on any link, also on a busy machine.
_DRILL_LEAST_S, _DRILL_MULTIPLE = 0.1, 4
_BUSY_PAUSE_S = 0.05
_ANSWER_GRACE_S = 2  # for a peer's result to come back, after the peer's own time ran out
_OWN_FAULTS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_FAILURES = (OSError, EOFError, ValueError)
_FILLER = memoryview(os.urandom(CHUNK_BYTES))  # a tunnel cannot compress it


@dataclass(frozen=True, slots=True)
class _Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    distance: Distance


async def time_node(node: Node, test: Trial) -> Timing:
    echoes = _Echoes(test)
    try:
        async with asyncio.timeout(test.timeout_s), _connected(node) as connection:
            await echoes.run(connection)
    except _FAILURES as error:
        if not (isinstance(error, TimeoutError) and echoes.is_moving()):
            return Timing(problem=_problem(error, test, greeted=echoes.distance is not None))
    return echoes.timing()


async def time_link(source: Node, target: Node, test: Trial) -> Timing:
    """As `source` measures it."""
    try:
        async with asyncio.timeout(test.timeout_s + _ANSWER_GRACE_S), _connected(source) as connection:
            send(connection.writer, test.model_copy(update={"peer": target.name}))
            return await receive(connection.reader, Timing)
    except _FAILURES as error:
        return Timing(problem=_problem(error, test, greeted=False), untested=True)


class _Echoes:
    """The payload comes back while it is still being sent, so a slow link shows progress and a stalled one none."""

    def __init__(self, test: Trial) -> None:
        self.distance: Distance | None = None
        self._test = test
        self._times_s: list[float] = []
        self._began = self._moved_at = 0.0
        self._received = 0

    async def run(self, connection: _Connection) -> None:
        test, self.distance = self._test, connection.distance
        send(connection.writer, test)
        for _ in range(1 + test.iterations):
            self._began, self._received = perf_counter(), 0
            sending = asyncio.create_task(self._send(connection.writer))
            try:
                await self._receive(connection.reader)
            finally:
                sending.cancel()
            if test.drill:
                await asyncio.sleep(max(_DRILL_LEAST_S, _DRILL_MULTIPLE * (perf_counter() - self._began)))
            self._times_s.append(perf_counter() - self._began)

    async def _send(self, writer: asyncio.StreamWriter) -> None:
        try:
            for left in range(self._test.payload_bytes, 0, -CHUNK_BYTES):
                writer.write(_FILLER[:left])
                await writer.drain()
        except OSError:
            return  # the reader reports it

    async def _receive(self, reader: asyncio.StreamReader) -> None:
        while left := self._test.payload_bytes - self._received:
            if not (chunk := await reader.read(left)):
                raise EOFError
            self._received += len(chunk)
            self._moved_at = perf_counter()

    def is_moving(self) -> bool:
        is_being_delayed = self._received == self._test.payload_bytes
        return is_being_delayed or (self._moved_at > 0 and perf_counter() - self._moved_at < self._test.timeout_s / 2)

    def timing(self) -> Timing:
        """Where the time ran out, the warm-up stands in, or the part of it that arrived."""
        times_s = self._times_s[1:] or self._times_s
        if not times_s:
            times_s = [(perf_counter() - self._began) * self._test.payload_bytes / self._received]
        assert self.distance is not None
        return Timing(times_s=tuple(times_s), distance=self.distance)


@asynccontextmanager
async def _connected(node: Node) -> AsyncIterator[_Connection]:
    while True:
        reader, writer = await _open(node)
        try:
            greeting = await receive(reader, Greeting)
            if not greeting.busy:
                yield _Connection(reader, writer, _distance(writer, greeting))
                return
        finally:
            writer.transport.abort()  # `close` would wait for a stalled peer to take what is left
        await asyncio.sleep(_BUSY_PAUSE_S)


async def _open(node: Node) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    *others, last = [node.host] if is_ip(node.host) else await _resolve(node.host)
    for host in others:
        try:
            return await asyncio.open_connection(host, node.port, limit=CHUNK_BYTES)
        except OSError:
            continue
    return await asyncio.open_connection(last, node.port, limit=CHUNK_BYTES)


async def _resolve(name: str) -> list[str]:
    """In a thread of its own: asyncio's few would queue behind a slow resolver, and be waited for at the end."""
    answer: Future[list[str]] = Future()
    answer.set_running_or_notify_cancel()

    def look_up() -> None:
        try:
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
            found.sort(key=lambda choice: choice[0] != socket.AF_INET)  # as the server chooses
            answer.set_result([str(choice[4][0]) for choice in found])
        except (OSError, UnicodeError) as error:
            answer.set_exception(socket.gaierror(str(error)))

    threading.Thread(target=look_up, daemon=True).start()
    return await asyncio.wrap_future(answer)


def _distance(writer: asyncio.StreamWriter, greeting: Greeting) -> Distance:
    if not (peer := writer.get_extra_info("peername")):
        raise EOFError
    if greeting.machine != this_machine():
        return Distance.OTHER_MACHINE
    is_own = peer[0] == writer.get_extra_info("sockname")[0] or ipaddress.ip_address(peer[0]).is_loopback
    return Distance.SAME_ADDRESS if is_own else Distance.SAME_MACHINE


def _problem(error: Exception, test: Trial, *, greeted: bool) -> str:
    if isinstance(error, TimeoutError):
        return "it answered, and then the payload stalled" if greeted else f"no answer in {test.timeout_s:g} s"
    if isinstance(error, socket.gaierror):
        return "its name does not resolve"
    if isinstance(error, OSError) and error.errno:
        reason = os_reason(OSError(error.errno, os.strerror(error.errno)))  # without asyncio's words
        if error.errno in _OWN_FAULTS:
            raise ToolError(f"this machine cannot open a connection: {reason}") from error
        return reason
    return "what answers there is no probe server" if isinstance(error, ValueError) else "it closed the connection"
