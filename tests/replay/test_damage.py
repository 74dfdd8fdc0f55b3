"""A replay onto tables that are not empty, and of a log that is not whole."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from rankscope.replaying.mismatch import check_tables, find_mismatch
from rankscope.replaying.replay import replay
from rankscope.replaying.summary import CannotReplay
from rankscope.server.settings import CannotServe
from rankscope_eventlog.errors import Unavailable
from rankscope_guardian.fleet import Machine
from rankscope_schemas.events import DiagnosisCompleted, Event, NodeHeld, RunDeleted, RunFailed, VerdictCorrected
from rankscope_store import outbox, tables
from tests.guardian.guarding import lost_gpu
from tests.paced import paced_job
from tests.replay import story
from tests.replay.in_process import Cluster, opened, rows_of, serving
from tests.server.calls import CHATTER, JOB, JOB_LOG
from tests.webhook import Webhook

pytestmark = pytest.mark.anyio

_IN_MIND = ("guardian_cases", "guardian_notices")


def copy_tables(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


async def test_it_may_be_cut_short_anywhere_and_run_again(embedded):
    async with opened(embedded.storage) as stores, serving(stores) as server:
        await server.upload(paced_job(2), workload="paced")
        rows = await rows_of(stores.database)
    await embedded.lose_the_tables()

    async with opened(embedded.storage) as stores:
        writing, cuts = stores.database.writing, 0

        def failing(*arguments):
            if not next(allowed, False):
                raise Unavailable
            return writing(*arguments)

        stores.database.writing = failing
        while True:
            allowed = iter([True] * cuts)
            try:
                await replay(stores)
                break
            except Unavailable:
                cuts += 1
            assert "BEHIND THE LOG" in (await find_mismatch(stores.log, stores.database)).words, cuts
        assert cuts > 10 and await rows_of(stores.database) == rows


async def test_tables_from_an_older_backup_are_brought_up_to_date(embedded, tmp_path, caplog):
    cluster, path = Cluster("warm01", "warm02", "gpu11"), embedded.storage.folder / "tables.db"
    with Webhook() as webhook:
        async with opened(embedded.storage) as stores:
            async with serving(stores, cluster, webhook) as server:
                deleted, revised = await server.upload(CHATTER), await server.upload(JOB_LOG)
                await story.observe(server, "warm01", hot=True)
                await server.holds("warm01", 1, is_open=True)
                copy_tables(path, tmp_path / "backup.db")
                held = (await stores.log.next_after(await stores.log.backend.last_sequence() - 1)).event

                await server.ask("DELETE", f"/api/runs/{deleted}")
                await server.upload(JOB, to=revised)
                for node, hot in {"warm01": False, "warm02": True}.items():
                    await story.observe(server, node, hot)
                    await server.holds(node, 1, is_open=hot)
            rows, orders = await rows_of(stores.database, but=_IN_MIND), list(cluster.orders)

        copy_tables(tmp_path / "backup.db", path)
        async with opened(embedded.storage) as stores:
            assert held.type == NodeHeld.TYPE
            async with stores.database.writing("test", "") as connection:  # as if the backup had come a moment earlier
                await outbox.enqueue(connection, tables.guardian.guardian_outbox, held)
            await check_tables(stores.log, stores.database)
            assert "BEHIND THE LOG" in caplog.text
            assert (await replay(stores)).problems == []
            assert await rows_of(stores.database, but=_IN_MIND) == rows
            async with serving(stores, cluster, webhook) as server:
                await story.observe(server, "warm02", hot=False)
                await server.holds("warm02", 1, is_open=False)
            assert cluster.orders == [*orders, ("uncordon", "warm02")]
            assert {row["release_summary"] for row in (await rows_of(stores.database))["holds"]} == {
                "Every reason has been clear for 0 s."
            }


async def test_a_hold_keeps_a_later_verdict_among_its_reasons(embedded):
    """No event says that a hold was extended, and a GPU that fell off the bus is not mended by cooling."""
    cluster = Cluster("gpu11")
    async with opened(embedded.storage) as stores, serving(stores, cluster) as server:
        await story.observe(server, "gpu11", hot=True)
        await server.holds("gpu11", 1, is_open=True)
        run_id = await server.upload(lost_gpu("gpu11"))
    await embedded.lose_the_tables()
    async with opened(embedded.storage) as stores:
        await replay(stores)
        [case] = (await rows_of(stores.database))["guardian_cases"]
        assert [reason["fault"]["run_id"] for reason in case["case"]["reasons"]] == [None, run_id]


@pytest.mark.drill
async def test_a_verdict_that_was_corrected_since_the_backup_holds_no_node(embedded, tmp_path):
    cluster, path = Cluster("gpu11"), embedded.storage.folder / "tables.db"
    cluster.machines["gpu11"] = Machine("gpu11", down=True)  # so that the guardian has a reason, and no hold
    async with opened(embedded.storage) as stores, serving(stores, cluster) as server:
        run_id = await server.upload(lost_gpu("gpu11"))
        copy_tables(path, tmp_path / "backup.db")
        await server.ask("POST", f"/api/runs/{run_id}/correction", json={"reason": "It was the power."})
    copy_tables(tmp_path / "backup.db", path)
    async with opened(embedded.storage) as stores:
        [before] = (await rows_of(stores.database))["guardian_cases"]
        await replay(stores)
        [after] = (await rows_of(stores.database))["guardian_cases"]
    assert (len(before["case"]["reasons"]), after["case"]["reasons"]) == (1, [])


@pytest.mark.drill
async def test_what_the_webhook_was_not_yet_told_is_still_posted(embedded):
    with Webhook() as webhook:
        async with opened(embedded.storage) as stores, serving(stores, webhook=webhook) as server:
            told = await server.upload(JOB)
            await server.stop("ingest-notify")
            untold = await server.upload(JOB)
        await embedded.lose_the_tables()
        async with opened(embedded.storage) as stores:
            assert (await replay(stores)).problems == []
            async with serving(stores, webhook=webhook) as server:
                await server.settle()
    assert [post["run_id"] for post in webhook.posts] == [told, untold]


async def test_a_run_whose_purge_was_cut_short_stays_deleted(site):
    async with opened(site.storage) as stores:
        async with serving(stores) as server:
            run_id = await server.upload(JOB, workload="llm")
        await stores.log.emit("api", "tombstone", RunDeleted(run_id=run_id))
        late = VerdictCorrected(run_id=run_id, reason="It came after the tombstone.")
        await stores.log.emit("api", "late", late)
        for _ in ("onto tables that still have the run", "and again"):
            summary = await replay(stores)
            left = {name: len(rows) for name, rows in (await rows_of(stores.database)).items() if rows}
            assert (summary.runs, summary.deleted_runs, summary.problems, left) == (0, 1, [], {"api_ledger": 1})


async def test_tables_that_are_newer_than_the_log_are_refused(embedded, tmp_path):
    folder = embedded.storage.folder
    async with opened(embedded.storage):
        pass
    shutil.copytree(folder, tmp_path / "backup")
    async with opened(embedded.storage) as stores, serving(stores) as server:
        await server.upload(CHATTER)
    shutil.copy(tmp_path / "backup" / "events.db", folder)

    async with opened(embedded.storage) as stores:
        with pytest.raises(CannotServe, match="AHEAD OF THE LOG"):
            await check_tables(stores.log, stores.database)
        for other_events in (0, 20):  # which take the lost ones' places
            for number in range(other_events):
                await stores.log.emit("api", f"other-{number}", RunDeleted(run_id=f"other-{number}"))
            rows = await rows_of(stores.database)
            with pytest.raises(CannotReplay, match="this log never had"):
                await replay(stores)
            assert await rows_of(stores.database) == rows


async def test_a_run_whose_events_a_server_took_on_empty_tables_is_named(embedded):
    async with opened(embedded.storage) as stores, serving(stores) as server:
        await server.stop("ingest")
        run_id = await server.upload(JOB)
    await embedded.lose_the_tables()
    async with opened(embedded.storage) as stores:
        async with serving(stores) as server:
            await server.settle()
        [problem] = (await replay(stores)).problems
        assert f"rankscope rediagnose {run_id}" in problem.reason
        async with serving(stores) as server:
            await story.rediagnose(server, run_id)
            assert (await server.run(run_id))["cause"] == "gpu_lost"


async def test_an_invalid_event_is_a_problem_unless_it_was_set_aside(embedded):
    async with opened(embedded.storage) as stores:
        for name in ("known", "new"):
            await stores.log.publish(Event(id=name, source="x", type=DiagnosisCompleted.TYPE, subject=name, data={}))
        await stores.log.backend.append("noise", RunFailed.TYPE, "noise", b"not an event")
        letter = RunFailed(
            run_id="known", service="api", event_id="known", event_type=DiagnosisCompleted.TYPE, reason=""
        )
        await stores.log.emit("api", "letter", letter)
        [problem] = (await replay(stores)).problems
    assert (problem.subject, problem.sequence) == ("new", 2) and "is not valid" in problem.reason
