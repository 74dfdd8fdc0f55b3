"""`rankscope replay`."""

import json
import sys
import time
from dataclasses import asdict
from typing import Annotated

import typer

from rankscope.cli.output import PlainFormat, fail
from rankscope.cli.storage import DatabaseUrl, DataFolder, NatsCa, NatsCert, NatsKey, NatsUrl
from rankscope.replaying.summary import CannotReplay, Summary
from rankscope.server.settings import CannotServe, Storage
from rankscope_eventlog.nats_options import NatsOptions

_PROGRESS_EVERY_S = 2


def replay(
    form: Annotated[PlainFormat, typer.Option("--format", help="How to print the summary.")] = PlainFormat.TEXT,
    data: DataFolder = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
    nats_ca: NatsCa = None,
    nats_cert: NatsCert = None,
    nats_key: NatsKey = None,
) -> None:
    """Rebuild the tables from the event log.

    Stop the servers first. It fills empty tables, or brings older ones up to date, and is safe to run again.
    It diagnoses nothing, publishes nothing and touches no node.
    Exit 0 if all is whole, 1 if something could not be rebuilt, 2 on an error.

    Examples:
      rankscope replay --data /srv/rankscope
    """
    import asyncio
    import logging

    from rankscope.replaying.opening import replay_in

    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    try:
        storage = Storage(data, nats_url, database_url, NatsOptions(nats_ca, nats_cert, nats_key))
        summary = asyncio.run(replay_in(storage, _Progress().tell))
    except (CannotReplay, CannotServe) as error:
        fail(str(error))
    print(json.dumps(asdict(summary), indent=2) if form is PlainFormat.JSON else _in_words(summary))
    raise typer.Exit(1 if summary.problems else 0)


class _Progress:
    """In lines, since it is as likely to run in a container as in a terminal."""

    def __init__(self) -> None:
        self._due_at = 0.0

    def tell(self, what: str, sequence: int, last: int) -> None:
        if time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + _PROGRESS_EVERY_S
            print(f"replaying {what}: {sequence:,} of {last:,}", file=sys.stderr)


def _in_words(summary: Summary) -> str:
    from rankscope_report.words import counted, printable

    lines = [
        f"Replayed {counted(summary.events, 'event')} and {counted(summary.observations, 'node observation')}.",
        f"The tables hold {counted(summary.runs, 'run')} ({summary.pending_runs:,} pending) and "
        f"{counted(summary.open_holds, 'open hold')}. Left out as deleted: {counted(summary.deleted_runs, 'run')}.",
    ]
    if summary.problems:
        lines.append(f"{counted(len(summary.problems), 'problem')}:")
    for problem in summary.problems:
        where = problem.subject + (f", event {problem.sequence}" if problem.sequence else "")
        lines.append(f"  {where}: {printable(problem.reason)}")
    return "\n".join(lines)
