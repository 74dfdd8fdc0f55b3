"""`rankscope correct`."""

import getpass
import json
from contextlib import suppress
from typing import Annotated

import typer

from rankscope.cli.options import parse_cause
from rankscope.cli.output import PlainFormat, fail
from rankscope.cli.remote import DEFAULT_URL, Url, server
from rankscope_report.words import printable


def correct(
    run: Annotated[str, typer.Argument(help="The run's id.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the verdict is wrong.")],
    cause: Annotated[str | None, typer.Option(help="The true cause, such as link_failure, if you know it.")] = None,
    host: Annotated[list[str] | None, typer.Option(help="The true culprit. May be repeated.")] = None,
    gpu: Annotated[
        int | None, typer.Option(min=0, metavar="INDEX", help="With one --host, the index of its GPU.")
    ] = None,
    nic: Annotated[str | None, typer.Option(help="With one --host, its NIC.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who says so.", show_default="your login name")] = None,
    form: Annotated[PlainFormat, typer.Option("--format", help="json prints the run.")] = PlainFormat.TEXT,
    url: Url = DEFAULT_URL,
) -> None:
    """Overrule a run's verdict.

    Its blame is cleared, or moved to --host. A node so cleared is no longer held for that run.

    Example:
      rankscope correct 90da355a45c7d5f3 --reason "a loose cable" --host node06
    """
    from rankscope.client.listings import correction_lines

    if (gpu is not None or nic) and len(host or ()) != 1:
        fail("--gpu and --nic need one --host")
    with suppress(KeyError, OSError):  # a container's user may have no name
        by = by or getpass.getuser()
    culprits = [{"host": name, "gpu": gpu, "nic": nic} for name in host or ()]
    with server(url) as api:
        corrected = api.correct(run, {"reason": reason, "cause": parse_cause(cause), "culprits": culprits, "by": by})
    if form is PlainFormat.JSON:
        print(json.dumps(corrected, indent=2))
    else:
        print("\n".join(map(printable, correction_lines(corrected))))
