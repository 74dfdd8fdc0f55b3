"""The talk between the two ends, over any network that joins them: lines of JSON, bounded in size and time."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import TypeVar

from pydantic import ValidationError

from rankscope_bundle.errors import os_reason
from rankscope_schemas.report import Model
from rankscope_tools.errors import ToolError

Message = TypeVar("Message", bound=Model)

_MOST_BYTES = 1 << 20  # a host with a thousand virtual functions fits
_GREETING_S = 5.0  # a client speaks at once, so a port scanner holds the server no longer than this
_RETRY_S = 0.2


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._unread = b""
        self.peer: IPv4Address | IPv6Address = ip_address(connection.getpeername()[0])

    def send(self, message: Model) -> None:
        try:
            self._connection.settimeout(_GREETING_S)
            self._connection.sendall(message.model_dump_json().encode() + b"\n")
        except OSError as error:
            raise ToolError(f"lost the other end: {os_reason(error)}") from None

    def receive(self, kind: type[Message], limit_s: float) -> Message:
        deadline = time.monotonic() + limit_s
        try:
            while b"\n" not in self._unread and len(self._unread) < _MOST_BYTES:
                if (left_s := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                self._connection.settimeout(left_s)
                if not (more := self._connection.recv(65536)):
                    raise ToolError("the other end stopped before the test was over")
                self._unread += more
            line, _, self._unread = self._unread.partition(b"\n")
            return kind.model_validate_json(line)
        except TimeoutError:
            raise ToolError(f"the other end said nothing for {limit_s:g} s") from None
        except OSError as error:
            raise ToolError(f"lost the other end: {os_reason(error)}") from None
        except ValidationError:
            raise ToolError("the other end is not `rankscope rdma bandwidth`, or is of another version") from None


@contextmanager
def accept(host: str | None, port: int, greeting: type[Message], limit_s: float) -> Iterator[tuple[Channel, Message]]:
    """The first caller that greets properly. No `host` means every address."""
    deadline = time.monotonic() + limit_s
    with _listen(host, port) as listener:
        while (left_s := deadline - time.monotonic()) > 0:
            listener.settimeout(left_s)
            try:
                connection, _ = listener.accept()
            except (TimeoutError, ConnectionError):
                continue
            with connection:
                try:
                    channel = Channel(connection)
                    greeted = channel.receive(greeting, _GREETING_S)
                except (ToolError, OSError):
                    continue
                listener.close()
                yield channel, greeted
                return
    raise ToolError(f"no client came to port {port} within {limit_s:g} s")


@contextmanager
def connect(host: str, port: int, limit_s: float) -> Iterator[Channel]:
    """Waits for a server that has yet to start, or whose name has yet to resolve."""
    deadline = time.monotonic() + limit_s
    while True:
        try:
            connection = socket.create_connection((host, port), min(limit_s, _GREETING_S))
            break
        except UnicodeError:
            raise ToolError(f"{host!r} is not a host's name") from None
        except OSError as error:
            if time.monotonic() >= deadline:
                raise ToolError(f"no server at {host} port {port} within {limit_s:g} s: {os_reason(error)}") from None
            time.sleep(_RETRY_S)
    with connection:
        yield Channel(connection)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return False


def _listen(host: str | None, port: int) -> socket.socket:
    try:
        if not host and socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(
            (host or "", port), family=socket.AF_INET6 if ":" in (host or "") else socket.AF_INET
        )
    except OSError as error:
        raise ToolError(f"cannot listen on port {port}: {os_reason(error)}") from None
