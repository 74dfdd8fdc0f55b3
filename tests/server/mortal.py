"""`rankscope serve` with a reader that kills its process, restarted as a supervisor would: `mortal FOLDER ARGUMENT...`

Files in FOLDER steer it, and `deaths` gets a line for each. Each life is a fork, so that imports are paid for once.
"""

import os
import signal
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from rankscope.cli import main
from rankscope.server import duties, process, stores  # noqa: F401 - before the forks
from rankscope_eventlog import suspects
from rankscope_eventlog.consumer import consume
from rankscope_ingest import service as ingest_service

POISON, BYSTANDER = "poison.txt", "bystander.txt"


def read_dangerously(folder, observe, has_company, sources, **options):
    names, deaths = {source.name for source in sources}, len((folder / "deaths").read_text().split())
    if BYSTANDER in names:
        has_company.set()
        time.sleep(3600 if deaths < 2 else 0.5)  # at work during the first two deaths, and then still slow
    if POISON in names and (folder / "bug").exists():
        raise KeyError
    if POISON in names and not (folder / "fixed").exists():
        while not (folder / "armed").exists() or (deaths < 2 and not has_company.is_set()):
            time.sleep(0.01)
        with (folder / "deaths").open("a") as file:
            print(os.getpid(), file=file)
        os.kill(os.getpid(), signal.SIGKILL)
    if (folder / "blind").exists():
        sources = [source for source in sources if not source.name.endswith("dmesg.txt")]
    return observe(sources, **options)


def live(folder):
    ingest_service.observe = partial(read_dangerously, folder, ingest_service.observe, threading.Event())
    if not os.environ.get("RANKSCOPE_DRILLS"):  # a drill waits the real 15 s after each death
        stores.JetStreamBackend = partial(stores.JetStreamBackend, loan_s=2)
        suspects.PAUSE_BEFORE_TRIAL_S = 0
        duties.consume = lambda log, one, *rest, **options: consume(
            log, replace(one, heartbeat_s=0.2), *rest, **options
        )
    main()


def supervise(folder):
    (folder / "deaths").touch()
    while child := os.fork():
        signal.signal(signal.SIGTERM, lambda *_, child=child: os.kill(child, signal.SIGTERM))
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(code)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    live(folder)


if __name__ == "__main__":
    supervise(Path(sys.argv.pop(1)))
