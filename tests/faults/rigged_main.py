"""`rankscope`, with levers for a test: files that hold or break the publishing of an event, or shorten a wait."""

import asyncio
import logging
import os
from pathlib import Path

QUOTED_BY_THE_BUG = "a line of the evidence"


def _rig(folder):
    from rankscope_api import bodies, outages
    from rankscope_eventlog.log import EventLog
    from rankscope_eventlog.threads import off_loop

    publish, begin_body = EventLog.publish, bodies.Body.__init__

    def fail(text):
        logging.getLogger("rigged").warning("from a thread, with %s", os.environ.get("RANKSCOPE_TOKEN"))
        raise ValueError(text)

    async def rigged_publish(log, event):
        if (folder / f"break {event.type}").exists():
            await off_loop(fail, QUOTED_BY_THE_BUG)
        while (folder / f"hold {event.type}").exists():
            (folder / f"held {event.subject}").touch()
            await asyncio.sleep(0.02)
        return await publish(log, event)

    def rigged_begin_body(*arguments):
        bodies.PATIENCE_S = 1 if (folder / "impatient").exists() else 600
        begin_body(*arguments)

    EventLog.publish, bodies.Body.__init__ = rigged_publish, rigged_begin_body
    outages.OUTAGE_S = 4


if __name__ == "__main__":
    from rankscope.cli import main

    _rig(Path(os.environ["LEVERS"]))
    main()
