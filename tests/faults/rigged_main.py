"""`rankscope`, with levers for a test: files that hold or break the publishing of one type of event."""

import asyncio
import logging
import os
from pathlib import Path

QUOTED_BY_THE_BUG = "a line of the evidence"


def _rig(folder):
    from rankscope_api import bodies, outages
    from rankscope_eventlog.log import EventLog
    from rankscope_eventlog.threads import off_loop

    publish = EventLog.publish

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

    EventLog.publish = rigged_publish
    outages.OUTAGE_S = 4
    bodies.PATIENCE_S = float(os.environ.get("BODY_PATIENCE_S", 600))


if __name__ == "__main__":
    from rankscope.cli import main

    _rig(Path(os.environ["LEVERS"]))
    main()
