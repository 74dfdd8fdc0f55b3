"""`submit --follow`."""

import os
import signal
import socket
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from rankscope.cli.output import fail, note
from rankscope.client.api import Api, Json
from rankscope.following.follower import Follower
from rankscope.following.mirror import Mirror
from rankscope.following.sending import Sender
from rankscope_bundle.errors import os_reason
from rankscope_schemas.events import derived_id
from rankscope_schemas.report import Verdict


def follow_to_the_end(
    api: Api, paths: Sequence[str], run_id: str | None, fields: Mapping[str, str], idle_s: float | None
) -> Json:
    signals: list[int] = []

    def stop(number: int, _: object) -> None:
        if number == signal.SIGINT and number in signals:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        signals.append(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    # The same again after a restart with --run, so that its uploads replace the earlier ones.
    feed = derived_id(ascii([socket.gethostname(), *sorted(map(os.path.abspath, paths))]))
    sender = Sender(api, feed, run_id, fields, note, lambda: bool(signals))
    try:
        with tempfile.TemporaryDirectory(prefix="rankscope-") as folder:
            return Follower(Mirror(paths, Path(folder), note), sender, _show).follow(idle_s)
    except OSError as error:
        fail(f"cannot copy the files to {tempfile.gettempdir()}: {os_reason(error)}")


def _show(revision: int, verdict: Verdict) -> None:
    note(f"revision {revision}: {verdict.cause.value} ({verdict.confidence.value} confidence): {verdict.summary}")
