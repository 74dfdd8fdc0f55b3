"""What both backends tell of a queue's progress."""

import pytest

from tests.server.calls import soon
from tests.servers import PATIENCE_S

pytestmark = pytest.mark.anyio
TYPE = "run.submitted"


async def test_a_backlog_counts_what_waits_and_what_is_on_loan(log):
    backend = log.backend

    async def has(backlog, settled_up_to):  # NATS takes an acknowledgement in its own time
        return (await backend.backlog("one"), await backend.settled_up_to("one")) == (backlog, settled_up_to)

    queue, _ = await backend.queue("one", [TYPE]), await backend.queue("two", [TYPE])
    assert await has(0, 0)
    for run_id in "abc":
        await backend.append(run_id, TYPE, run_id, b"event")
    await soon(lambda: has(3, 0))
    first, second = await queue.take(PATIENCE_S), await queue.take(PATIENCE_S)
    assert await has(3, 0)
    await second.acknowledge()
    await soon(lambda: has(2, 0))
    await first.acknowledge()
    await soon(lambda: has(1, 2))
    assert (await backend.backlog("two"), await backend.settled_up_to("none")) == (3, 0)
