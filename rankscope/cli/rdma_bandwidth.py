"""`rankscope rdma bandwidth`."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from rankscope.cli.output import EXIT_ERROR, fail
from rankscope.cli.sheets import Form, SheetFormat, print_sheet

if TYPE_CHECKING:
    from rankscope_tools.rdma.ends import End
    from rankscope_tools.rdma.model import Bandwidth

bandwidth = typer.Typer(
    no_args_is_help=True,
    help="""Test each link between two nodes with ib_write_bw.

    Examples:
      rankscope rdma bandwidth server          # on node07
      rankscope rdma bandwidth client node07   # on node08

    Exits 0 if all is well, 1 if a link is slow or failed, and 2 on an error.
    """,
)

Sysfs = Annotated[Path, typer.Option(metavar="DIR", help="Read this in place of /sys, such as a copy of it.")]
Devices = Annotated[
    list[str] | None,
    typer.Option(
        "--device",
        metavar="NAME[:PORT]",
        help="Test only this device. May be repeated.",
        show_default="those that `rdma env` picks",
    ),
]
TcpPort = Annotated[int, typer.Option(min=1, max=65534, help="The server's TCP port; ib_write_bw takes the next.")]
Timeout = Annotated[
    float, typer.Option(min=0.1, max=86400, metavar="SECONDS", help="How long to wait for the other end.")
]
Duration = Annotated[int, typer.Option(min=1, max=3600, metavar="SECONDS", help="How long to load each link.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Add ib_write_bw's output to this, not to stderr.")]

SYS = Path("/sys")
_PORT = 18514  # so that ib_write_bw gets its usual 18515
_TIMEOUT_S = 120.0
_DURATION_S = 5
_APOLOGY_S = 15.0  # how long an end that cannot take part waits to tell the other


@bandwidth.command()
def server(
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="all")] = None,
    port: TcpPort = _PORT,
    devices: Devices = None,
    timeout: Timeout = _TIMEOUT_S,
    sysfs: Sysfs = SYS,
    form: Form = SheetFormat.TEXT,
) -> None:
    """Wait for one client, and serve its tests."""
    from rankscope_tools.rdma.bandwidth import Limits, serve

    with _testing():
        own = _ready_end(sysfs, devices)
        print(f"Waiting for: rankscope rdma bandwidth client {host or own.host} --port {port}", file=sys.stderr)
        _finish(serve(own, host, Limits(port, timeout)), form)


@bandwidth.command()
def client(
    host: Annotated[str, typer.Argument(metavar="SERVER", help="Any name or address of the server's node.")],
    port: TcpPort = _PORT,
    devices: Devices = None,
    duration: Duration = _DURATION_S,
    timeout: Timeout = _TIMEOUT_S,
    out: Out = None,
    sysfs: Sysfs = SYS,
    form: Form = SheetFormat.TEXT,
) -> None:
    """Test the links to a node that runs `server`."""
    from rankscope_tools.rdma.bandwidth import Limits, measure

    with _testing():
        own = _ready_end(sysfs, devices)
        _finish(measure(own, host, Limits(port, timeout, duration), _keeper(out)), form)


@bandwidth.command()
def pair(
    first: Annotated[
        str | None, typer.Option("--server", metavar="HOST", help="The first node's address, if not its name.")
    ] = None,
    port: TcpPort = _PORT,
    devices: Devices = None,
    duration: Duration = _DURATION_S,
    timeout: Timeout = _TIMEOUT_S,
    out: Out = None,
    sysfs: Sysfs = SYS,
    form: Form = SheetFormat.TEXT,
) -> None:
    """Be both ends, under srun or torchrun on two nodes.

    The first node serves, and the second tests and prints.
    """
    from rankscope_tools.errors import ToolError
    from rankscope_tools.rdma.bandwidth import Limits, measure, serve
    from rankscope_tools.rdma.channel import is_loopback
    from rankscope_tools.rdma.ends import describe_end
    from rankscope_tools.rdma.roles import find_role

    with _testing():
        role = find_role(os.environ, first)
        if role.end == "idle":
            return
        own = describe_end(sysfs, devices or ())
        limits = Limits(port, min(timeout, _APOLOGY_S) if own.problem else timeout, duration)
        with suppress(*([ToolError] if own.problem else [])):
            if role.end == "server":
                # Not the address of its own name, which on the node itself is often 127.0.1.1.
                _finish(serve(own, role.server if is_loopback(role.server) else None, limits), None)
            _finish(measure(own, role.server, limits, _keeper(out)), form)
        fail(f"{own.host}: {own.problem}")


@contextmanager
def _testing() -> Iterator[None]:
    from rankscope_tools.errors import ToolError

    # As an exception, so that ib_write_bw is stopped on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        yield
    except ToolError as error:
        fail(str(error))


def _ready_end(sysfs: Path, devices: list[str] | None) -> "End":
    from rankscope_tools.rdma.ends import describe_end

    own = describe_end(sysfs, devices or ())
    if own.problem:
        fail(own.problem)
    return own


def _keeper(out: Path | None) -> Callable[[str], None]:
    from rankscope_bundle.errors import os_reason

    def keep(text: str) -> None:
        if out is None:
            print(text, end="", file=sys.stderr, flush=True)
            return
        try:
            with out.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            fail(f"cannot write {out}: {os_reason(error)}")

    keep("")  # a path that cannot be written fails before the test
    return keep


def _finish(result: "Bandwidth", form: SheetFormat | None) -> NoReturn:
    from rankscope_tools.rdma.sheets import bandwidth_sheet

    if form:
        print_sheet(result, bandwidth_sheet, form)
    raise typer.Exit({"ok": 0, "error": EXIT_ERROR}.get(result.status, 1))
