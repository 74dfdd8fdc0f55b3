"""The listening socket, and the HTTP server on it."""

import asyncio
import errno
import ipaddress
import resource
import socket
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from math import ceil

import uvicorn
from starlette.types import ASGIApp

from rankscope.server.connections import Connection
from rankscope.server.settings import CannotServe

_SILENT_PEER_S = 60
_OPEN_FILES = 8192


def listen(host: str, port: int, loopback_only: bool) -> socket.socket:
    try:
        # IPv4 first: `localhost` should also answer a client that asks for 127.0.0.1.
        choices = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, _, _, _, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        if loopback_only and not ipaddress.ip_address(address[0]).is_loopback:
            raise CannotServe(
                f"anyone who can reach {address[0]} would be let in: set RANKSCOPE_TOKEN, or give --no-auth"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise CannotServe(f"port {port} on {host} is already in use: choose another with --port") from error
        raise CannotServe(f"cannot listen on {host}, port {port}: {error}") from error
    # Connections inherit this. Without it, a body waits 40 ms for the client to acknowledge the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A client that has vanished, or has stopped reading, must not keep its connection and its place.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _SILENT_PEER_S)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _SILENT_PEER_S)
    return listener


def allow_many_connections() -> None:
    """The usual soft limit on open files, 1,024, is less than the API has places for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """The process handles signals itself, since it has more to stop than HTTP."""
        return nullcontext()


async def serve_http(app: ASGIApp, listener: socket.socket, stopping: asyncio.Event, grace_s: float) -> None:
    config = uvicorn.Config(
        app,
        http=Connection,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=ceil(grace_s),
    )
    server = _Server(config)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve([listener]))
        await stopping.wait()
        server.should_exit = True
