"""A replay of a rich history, and the server that starts after it."""

import pytest

from rankscope.replaying.mismatch import check_tables, find_mismatch
from rankscope.replaying.replay import replay
from rankscope.server.settings import CannotServe
from rankscope_schemas.events import EVENT_TYPES
from tests.replay import story
from tests.replay.answers import answers
from tests.replay.in_process import Cluster, opened, rows_of, serving
from tests.server.calls import CHATTER, JOB_LOG, soon
from tests.webhook import Webhook

pytestmark = pytest.mark.anyio

# What the guardian has in mind is no event. It works that out again from its holds, once it runs.
_IN_MIND = ("guardian_cases", "guardian_notices")


@pytest.mark.quick_on("cluster")
async def test_a_replay_gives_the_same_tables_and_answers_and_the_server_carries_on(site):
    cluster = Cluster(*story.NODES)
    with Webhook() as webhook:
        async with opened(site.storage) as stores:
            async with serving(stores, cluster, webhook) as server:
                cast = await story.tell(server)
                before = await answers(server.http, cast)
            rows, last = await rows_of(stores.database, but=_IN_MIND), await stores.log.backend.last_sequence()
            assert await find_mismatch(stores.log, stores.database) is None
        assert {row["type"] for row in rows["api_ledger"]} | {"baseline.pinned", "node.held", "node.released"} == set(
            EVENT_TYPES
        )
        assert {name for name in rows if not rows[name]} == {name for name in rows if name.endswith("_outbox")}
        posts, orders, runs = list(webhook.posts), list(cluster.orders), cast.runs

        await site.lose_the_tables()
        async with opened(site.storage) as stores:
            with pytest.raises(CannotServe, match=r"BEHIND THE LOG.*`rankscope replay`"):
                await check_tables(stores.log, stores.database)

            summary = await replay(stores)
            assert (summary.runs, summary.pending_runs, summary.deleted_runs) == (len(runs) - 1, 1, 1)
            assert (summary.open_holds, summary.observations, summary.problems) == (2, 3, [])
            rebuilt = await rows_of(stores.database, but=_IN_MIND)
            # The advisor refused that diagnosis before it had noted it.
            rebuilt["advisor_ledger"] = [row for row in rebuilt["advisor_ledger"] if row["run_id"] != runs["set aside"]]
            assert rebuilt == rows
            assert await stores.log.backend.last_sequence() == last
            assert await find_mismatch(stores.log, stores.database) is None

            async with serving(stores, cluster, webhook) as server:
                await server.stop("ingest")
                await soon(lambda: _has_answer(server, "/api/nodes", before))
                assert await answers(server.http, cast) == before
            assert (webhook.posts, cluster.orders) == (posts, orders)

            async with serving(stores, cluster, webhook) as server:
                await _carries_on(server, runs, webhook)
            assert cluster.orders[len(orders) :] == [("uncordon", "warm02"), ("uncordon", "gpu11")]


async def _has_answer(server, address, expected):
    return (await server.http.get(address)).json() == expected[address][1]


async def _carries_on(server, runs, webhook):
    await server.settle()
    pending = await server.run(runs["pending"])
    assert (pending["status"], pending["revision"], pending["cause"]) == ("done", 1, "gpu_lost")
    assert len(webhook.posts_with(run_id=runs["pending"])) == 1
    # The advisor remembers the node's earlier failures, and not that of the deleted run.
    assert runs["in blobs"] in str(pending["playbook"]) and runs["deleted"] not in str(pending)

    told = webhook.posts_with(run_id=runs["revised"])
    await server.upload(CHATTER, to=runs["revised"])
    revised = await server.run(runs["revised"])
    assert (revised["status"], revised["revision"], revised["cause"]) == ("done", 4, "gpu_lost")
    assert told and webhook.posts_with(run_id=runs["revised"]) == told

    await story.retry(server, runs["set aside"])
    assert (await server.run(runs["set aside"]))["status"] == "done"
    again = await server.http.post(
        "/api/runs", files=[("files", one) for one in JOB_LOG.items()], headers={"Idempotency-Key": "deleted"}
    )
    assert again.status_code == 410

    await story.observe(server, "warm02", hot=False)
    await server.holds("warm02", 1, is_open=False)
    await server.ask("POST", f"/api/runs/{runs['holding']}/correction", json={"reason": "It was the power."})
    await server.holds("gpu11", 1, is_open=False)
