"""Dead letters of every queue: what they do to their run, their retries, and the table that follows from the log."""

import asyncio
import random
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import pytest
from sqlalchemy import delete

from rankscope_api.routes.dead_letters import get_dead_letters
from rankscope_eventlog import suspects
from rankscope_eventlog.consumer import Consumer, consume
from rankscope_eventlog.errors import Unprocessable
from rankscope_schemas.events import EVENT_TYPES, DiagnosisCompleted, Event, NodeHeld, RunDeleted, RunFailed
from rankscope_store import tables
from rankscope_store.dead_letters import count_standing
from tests.server.by_hand import Services
from tests.server.calls import BROKEN, JOB, JOB_LOG, KERNEL_LOGS
from tests.servers import PATIENCE_S

pytestmark = pytest.mark.anyio
# What the consumer loop does on each backend is tested elsewhere.
on_one_backend = pytest.mark.parametrize("urls", ["embedded"], indirect=True)
API_TABLES = (tables.api.runs, tables.api.dead_letters, tables.api.run_hosts, tables.api.api_ledger)


class Faulty(Services):
    """The real consumer loops, and a guardian's. `refused` holds pairs of a queue and a type of event."""

    def __init__(self, log, database):
        super().__init__(log, database)
        self.refused, self.handled = set(), []
        guardian = Consumer(
            "guardian", [DiagnosisCompleted.TYPE, NodeHeld.TYPE], partial(asyncio.sleep, 0), lane="slurm"
        )
        self.all = [self._refusing(consumer) for consumer in (*self.all, guardian)]

    def _refusing(self, consumer):
        async def handle(record):
            if (consumer.queue, record.event.type) in self.refused:
                raise Unprocessable("not today")
            self.handled.append((consumer.queue, record.event.id))
            await consumer.handle(record)

        return replace(consumer, handle=handle)

    @asynccontextmanager
    async def serving(self):
        stopping = asyncio.Event()
        async with asyncio.timeout(PATIENCE_S), asyncio.TaskGroup() as tasks:
            for consumer in self.all:
                await self.log.backend.queue(consumer.queue, consumer.types)
                tasks.create_task(consume(self.log, consumer, stopping, 5))
            yield
            stopping.set()

    async def settled(self, run_id=None):
        async def is_idle():
            last = await self.log.backend.last_sequence()
            backlogs = [await self.log.backend.backlog(consumer.queue) for consumer in self.all]
            return not any(backlogs) and last == await self.log.backend.last_sequence()

        while not await is_idle():  # noqa: ASYNC110 - seldom, since each look asks every queue
            await asyncio.sleep(0.1)
        return run_id and await self.api.run(run_id)

    async def letters(self, **query):
        return (await get_dead_letters(self.api, **query)).items


@pytest.fixture
def services(log, database):
    return Faulty(log, database)


@on_one_backend
@pytest.mark.parametrize(
    ("queue", "event_type", "status", "meanwhile"),
    [
        ("ingest", "evidence.received", "failed", "pending"),
        ("diagnose", "evidence.read", "failed", "pending"),
        ("advisor", "diagnosis.completed", "failed", "pending"),
        ("api", "advice.issued", "failed", "pending"),
        ("guardian-slurm", "diagnosis.completed", "done", "done"),
    ],
)
async def test_a_retry_goes_to_the_same_queue_and_fails_anew_or_clears(services, queue, event_type, status, meanwhile):
    services.refused = {(queue, event_type)}
    run_id = await services.submit(JOB)
    async with services.serving():
        [first] = (await services.settled(run_id)).dead_letters
        await services.api.retry(first)
        run = await services.settled(run_id)
    [second] = run.dead_letters
    assert (run.status, await services.letters()) == (status, [second])
    assert (second.id != first.id, second.event_id, second.retrying) == (True, first.event_id, False)

    services.refused, services.handled = set(), []
    for _ in range(2):  # as from two operators
        await services.api.retry(second)
    run = await services.api.run(run_id)
    assert (run.status, run.dead_letters[0].retrying) == (meanwhile, True)
    async with services.serving():
        run = await services.settled(run_id)
    assert (run.status, run.cause, run.revision, run.dead_letters) == ("done", "gpu_lost", 1, [])
    assert [one for one, event_id in services.handled if event_id == first.event_id] == [queue]
    assert await services.letters() == []


@on_one_backend
async def test_a_guardians_letter_does_not_fail_a_run_that_waits_for_its_advice(services):
    services.refused = {("guardian-slurm", "diagnosis.completed")}
    services.all = [consumer for consumer in services.all if consumer.service != "advisor"]
    async with services.serving():
        run = await services.settled(await services.submit(JOB))
    assert (run.status, len(run.dead_letters)) == ("pending", 1)


@pytest.mark.parametrize("urls", ["cluster"], indirect=True)
async def test_a_later_upload_is_retried_into_a_new_revision_and_any_order_gives_the_same_rows(services):
    async with services.serving():
        unreadable = await services.settled(await services.submit(BROKEN))
        assert (unreadable.status, unreadable.dead_letters, await services.letters()) == ("failed", [], [])

        await services.settled(run_id := await services.submit(JOB_LOG))
        services.refused = {("ingest", "evidence.received"), ("guardian-slurm", "diagnosis.completed")}
        await services.add(run_id, KERNEL_LOGS)
        run = await services.settled(run_id)
        assert (run.status, run.cause != "gpu_lost") == ("done", True)
        assert [letter.service for letter in run.dead_letters] == ["ingest", "guardian"]

        services.refused.remove(("ingest", "evidence.received"))
        for letter in run.dead_letters:
            await services.api.retry(letter)
        run = await services.settled(run_id)
    assert (run.status, run.cause) == ("done", "gpu_lost")
    assert [letter.service for letter in run.dead_letters] == ["guardian", "guardian"]

    await services.api.retry(run.dead_letters[0])  # and nobody is there to do it
    settled = await services.rows(*API_TABLES)
    async with services.database.writing("test", "") as connection:
        for table in API_TABLES:
            await connection.execute(delete(table))
    await services.drain([services.api.consumer()], lambda found: random.Random(0).sample(found * 2, 2 * len(found)))
    assert await services.rows(*API_TABLES) == settled

    first = await get_dead_letters(services.api, limit=1)
    second = await get_dead_letters(services.api, limit=1, cursor=first.next)
    assert ([one.id for one in second.items + first.items], second.next) == ([one.id for one in run.dead_letters], None)

    async with services.database.reading() as connection:
        assert await count_standing(connection) == 2
    await services.api.delete(run_id)
    assert await services.letters() == []


@on_one_backend
async def test_a_letter_about_a_node_has_no_run_and_is_retried_too(services):
    held = NodeHeld(node="node07", hold_id="h", scheduler="slurm", dry_run=True, summary="", reasons=[])
    services.refused = {("guardian-slurm", NodeHeld.TYPE)}
    async with services.serving():
        await services.log.emit("guardian", "held", held)
        await services.settled()
        [letter] = await services.letters(run=held.subject)
        services.refused = set()
        await services.api.retry(letter)
        await services.settled()
    assert (("guardian-slurm", "held") in services.handled, await services.letters()) == (True, [])


@pytest.mark.parametrize("urls", ["cluster"], indirect=True)  # only there can a stranger publish
async def test_a_malformed_event_of_any_type_blocks_nobody(services):
    """Neither the queues, nor the run that it names."""
    run_id, other = await services.submit(JOB_LOG), await services.submit(JOB)
    keys = {key for model in EVENT_TYPES.values() for key in model.model_fields} - {"version"}
    shapes = [{}, dict.fromkeys(keys, 7), {key: [[]] for key in keys - {"blobs"}} | {"run_id": run_id}]
    for kind in EVENT_TYPES:
        subject = "nobody" if kind == RunDeleted.TYPE else run_id
        await services.log.backend.append(f"junk-{kind}", kind, subject, b"{")
        for number, data in enumerate(shapes):
            await services.log.publish(Event(id=f"{kind}-{number}", source="/x", type=kind, subject=subject, data=data))
    async with services.serving():
        await services.add(run_id, KERNEL_LOGS)
        runs = [await services.settled(one) for one in (run_id, other)]
        assert [(run.status, run.cause) for run in runs] == [("done", "gpu_lost")] * 2
        assert runs[1].dead_letters == []
        assert {letter.event_type for letter in runs[0].dead_letters} >= {"facts.observed", "advice.issued"}
        assert not [letter for letter in runs[0].dead_letters if "internal error" in letter.reason]
        await services.api.delete(run_id)
        await services.settled()
    assert (await services.letters(), await services.log.last_of(RunFailed, run_id)) == ([], None)


async def test_a_suspect_holds_up_other_events_only_for_a_while_and_other_suspects_to_its_end(monkeypatch):
    monkeypatch.setattr(suspects, "_LONGEST_HOLD_UP_S", 0.05)
    floor, entered = suspects.Floor(), []

    async def enter(way):
        async with way():
            entered.append(way.__name__)

    async with asyncio.timeout(PATIENCE_S), floor.alone():
        other_suspect, other = asyncio.create_task(enter(floor.alone)), asyncio.create_task(enter(floor.shared))
        await asyncio.sleep(0)
        assert entered == []
        await other
        assert entered == ["shared"]
    await other_suspect
