"""The contract of the event log and of the consumer loop."""

import asyncio
import errno
import io
import itertools
import math
import threading
import time
from contextlib import asynccontextmanager

import pytest

from rankscope_eventlog import suspects
from rankscope_eventlog.consumer import Consumer, consume
from rankscope_eventlog.errors import MissingBlob, Unavailable, Unprocessable
from rankscope_eventlog.log import EventLog
from rankscope_eventlog.overtime import allow, in_time
from rankscope_eventlog.suspects import DEATHS_ALONE, SUSPECT_FROM_DELIVERY
from rankscope_eventlog.threads import off_loop
from rankscope_schemas.events import EvidenceRead, EvidenceReceived, FactsObserved, RunDeleted, RunFailed, RunSubmitted
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.job import Steps
from rankscope_schemas.report import Input
from rankscope_store.errors import DatabaseUnavailable
from tests.server.calls import soon
from tests.servers import PATIENCE_S

pytestmark = pytest.mark.anyio
SUBMITTED = [RunSubmitted.TYPE]


def submit(log, run_id, **fields):
    return log.emit("api", f"submit-{run_id}", RunSubmitted(run_id=run_id, **fields))


def large_read(run_id):
    inputs = [Input(file=f"node{number}/log", state="read") for number in range(5000)]
    return EvidenceRead(run_id=run_id, upload="u", batches=[], inputs=inputs)


@asynccontextmanager
async def consuming(log, handle, **options):
    stopping = asyncio.Event()
    async with asyncio.timeout(PATIENCE_S), asyncio.TaskGroup() as tasks:
        tasks.create_task(consume(log, Consumer("ingest", SUBMITTED, handle, **options), stopping, 5))
        yield
        stopping.set()


async def test_events_are_ordered_and_an_id_is_stored_once(log):
    assert await log.backend.last_sequence() == 0
    first, second = await submit(log, "a", name="first"), await submit(log, "b")
    assert await submit(log, "a", name="again") == first
    assert [await log.next_after(after) for after in (0, first.sequence, second.sequence)] == [first, second, None]
    assert await log.backend.last_sequence() == second.sequence
    assert (await log.last_of(RunSubmitted, "a"), await log.last_of(RunDeleted, "a")) == (first, None)


async def test_a_large_part_travels_in_a_blob(log):
    record = await log.emit("ingest", "read", large_read("a"))
    assert "inputs" not in record.event.data
    assert await log.unwrap((await log.get(record.sequence)).event, EvidenceRead) == large_read("a")


async def test_an_event_that_cannot_fit_is_refused(log):
    with pytest.raises(Unprocessable, match="limit"):
        await submit(log, "a", name="x" * 2**20)


@pytest.mark.parametrize("copies", [1, 2000], ids=["in the event", "in a blob"])
async def test_facts_keep_every_number(log, copies):
    for number, (time_s, line) in enumerate([(0.1, 1), (math.inf, 1), (-math.inf, 1), (math.nan, 1), (0.1, 10**30)]):
        steps = Steps(at=Place("a.log", line, "step\0"), step_times_s=(1.5, time_s))
        record = await log.emit("ingest", f"{number}", FactsObserved(run_id="a", upload="u", facts=[steps] * copies))
        facts = (await log.unwrap((await log.get(record.sequence)).event, FactsObserved)).facts
        assert ("facts" in record.event.data, len(facts), repr(facts[-1])) == (copies == 1, copies, repr(steps))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'[{"kind": "steps"}]', "facts.0.steps.at: Field required"),
        (b'[{"kind": "new"}]', "'new'"),
        (b"[{", "not JSON"),
    ],
)
async def test_a_blob_of_wrong_facts_is_explained(log, content, words):
    event = await log.wrap("ingest", "facts", FactsObserved(run_id="a", upload="u", facts=[]))
    event.data["blobs"]["facts"] = (await log.put_blob("a", io.BytesIO(content))).model_dump()
    with pytest.raises(Unprocessable, match=words):
        await log.unwrap(event, FactsObserved)


async def test_an_id_by_content_changes_with_what_a_blob_holds(log):
    changed = large_read("a").model_copy(update={"inputs": large_read("a").inputs[1:]})
    ids = [await log.emit_by_content("ingest", "cause", data) for data in (large_read("a"), large_read("a"), changed)]
    assert [record.event.id for record in await log.all_of(EvidenceRead, "a")] == [ids[0], ids[2]]
    assert ids[0] == ids[1]


async def test_a_purge_takes_every_event_of_a_type(log):
    for number in range(4):
        pack = await log.put_blob("a", io.BytesIO(b"upload %d" % number))
        await log.emit("api", f"got-{number}", EvidenceReceived(run_id="a", pack=pack))
    await log.purge("a")
    assert await log.next_after(0) is None


async def test_a_purge_leaves_the_tombstone_and_other_runs(log):
    records = {}
    for run_id in ("a", "b"):
        pack = await log.put_blob(run_id, io.BytesIO(b"the same evidence"))
        received = await log.emit("api", f"got-{run_id}", EvidenceReceived(run_id=run_id, pack=pack))
        records[run_id] = [received, await log.emit("ingest", f"read-{run_id}", large_read(run_id))]
    tombstone = await log.emit("api", "deleted", RunDeleted(run_id="a"))
    await asyncio.gather(log.purge("a"), log.purge("a"))

    assert (await log.next_after(0), await log.get(tombstone.sequence)) == (records["b"][0], tombstone)
    for gone, kept in zip(records["a"], records["b"], strict=True):
        async with log.open_blob(kept.event.blobs()[0]) as file:
            assert file.read()
        with pytest.raises(MissingBlob):
            async with log.open_blob(gone.event.blobs()[0]):
                pass


async def test_a_queue_is_shared_by_name_and_filtered_by_type(log):
    await log.emit("ingest", "other", RunDeleted(run_id="x"))
    first, second = await submit(log, "a"), await submit(log, "b")
    queues = [await log.backend.queue(name, SUBMITTED) for name in ("one", "one", "two")]
    taken = []
    for queue in queues:
        delivery = await queue.take(PATIENCE_S)
        await delivery.acknowledge()
        taken.append(delivery.stored.sequence)
    assert taken == [first.sequence, second.sequence, first.sequence]


async def test_what_a_dead_worker_held_is_delivered_again(log, new_backend):
    record = await submit(log, "a")
    await (await log.backend.queue("one", SUBMITTED)).take(PATIENCE_S)
    await log.backend.close()

    log.backend = new_backend()
    await log.backend.open()
    delivery = await (await log.backend.queue("one", SUBMITTED)).take(PATIENCE_S)
    assert (delivery.stored.sequence, delivery.attempt) == (record.sequence, 2)


async def test_a_log_that_is_not_open_is_unavailable(new_backend):
    with pytest.raises(Unavailable):
        await submit(EventLog(new_backend()), "a")


@pytest.mark.parametrize(
    ("error", "calls_wanted", "reason"),
    [
        (Unprocessable("never valid \udc80"), 1, "never valid"),
        (KeyError("s3cret"), 3, "internal error in ingest (KeyError)"),
        (OSError(errno.ENAMETOOLONG, "too long", "s3cret"), 3, "internal error in ingest (File name too long)"),
        (OSError(errno.ENOSPC, "full", "s3cret"), 1, "ingest gave up after 0 s of this: No space left on device"),
    ],
)
async def test_a_hopeless_event_is_set_aside_and_blocks_nobody(log, error, calls_wanted, reason):
    calls = []

    async def handle(record):
        calls.append(record.event.subject)
        if record.event.subject == "bad":
            raise error

    await log.backend.append("junk", RunSubmitted.TYPE, "junk", b"not an event")
    await submit(log, "bad")
    await submit(log, "good")
    async with consuming(log, handle, patience_s=0):
        failed = await soon(lambda: log.last_of(RunFailed, "bad"))
        await soon(lambda: asyncio.sleep(0, "good" in calls))
    failure = await log.unwrap(failed.event, RunFailed)
    assert (calls.count("bad"), failure.event_id) == (calls_wanted, "submit-bad")
    assert failure.reason.startswith(reason)
    assert "s3cret" not in failure.reason


@pytest.mark.parametrize(
    ("error", "patience_s"),
    [(Unavailable("down"), 0), (DatabaseUnavailable(errno.ENOSPC, "full"), 0), (OSError(errno.ENOSPC, "full"), 600)],
)
async def test_an_outage_uses_up_no_attempts(log, error, patience_s):
    outages, handled = [error] * 3, asyncio.Event()

    async def handle(record):
        if outages:
            raise outages.pop()
        handled.set()

    await submit(log, "a")
    async with consuming(log, handle, heartbeat_s=0.1, patience_s=patience_s):
        await handled.wait()
    assert await log.last_of(RunFailed, "a") is None


async def test_computing_that_never_ends_is_given_up_and_its_queue_goes_on(log):
    handled = asyncio.Event()

    async def handle(record):
        if record.event.subject == "stuck":
            await off_loop(threading.Event().wait, PATIENCE_S)
        handled.set()

    await submit(log, "stuck")
    await submit(log, "good")
    async with consuming(log, handle, longest_s=2):
        await handled.wait()
        failure = await log.unwrap((await log.last_of(RunFailed, "stuck")).event, RunFailed)
    assert failure.reason == "ingest had not finished with it after 2 s"


async def test_the_wait_for_a_store_that_is_blocked_is_not_held_against_its_event(log):
    handled = asyncio.Event()

    async def handle(record):
        await asyncio.sleep(1)
        handled.set()

    await submit(log, "a")
    async with consuming(log, handle, longest_s=0.1):
        await handled.wait()
    assert await log.last_of(RunFailed, "a") is None


async def test_the_time_that_a_process_was_frozen_is_not_held_against_its_event():
    allow(0.1, "ingest")
    async with in_time():
        await asyncio.sleep(0)
        time.sleep(0.3)  # noqa: ASYNC251 - the freeze
        for _ in range(10):
            await asyncio.sleep(0)
    with pytest.raises(TimeoutError):  # the handler's own stays what it is
        async with in_time():
            raise TimeoutError


async def test_a_tombstone_that_cannot_be_handled_is_logged_though_it_has_no_run_to_show_on(log, caplog):
    async def handle(record):
        raise Unprocessable("not today")

    await log.emit("api", "deleted", RunDeleted(run_id="a"))
    async with consuming(log, handle):
        await soon(lambda: asyncio.sleep(0, "run a: ingest may still hold its rows" in caplog.text))
    assert await log.last_of(RunFailed, "a") is None


async def test_an_event_is_not_blamed_for_deaths_that_it_only_waited_through(log):
    handled = asyncio.Event()

    async def handle(record):
        handled.set()

    await submit(log, "a")
    queue = await log.backend.queue("ingest", SUBMITTED)
    for _ in range(12):
        await (await queue.take(PATIENCE_S)).give_back(0)
    async with consuming(log, handle):
        await handled.wait()
    assert await log.last_of(RunFailed, "a") is None


@pytest.mark.parametrize(("other_deaths", "trials_wanted"), [(0, DEATHS_ALONE), (2, DEATHS_ALONE + 2), (40, 10)])
async def test_deaths_from_another_cause_raise_what_it_takes_to_convict(log, monkeypatch, other_deaths, trials_wanted):
    class Killed(BaseException):
        pass

    event, deliveries, trials = (await submit(log, "a")).event, itertools.count(SUSPECT_FROM_DELIVERY), []

    async def live():
        async with suspects.Suspect(log.backend, "ingest", event, next(deliveries)).on_trial():
            trials.append(event.id)
            raise Killed

    monkeypatch.setattr(suspects, "PAUSE_BEFORE_TRIAL_S", PATIENCE_S)
    with pytest.raises(Killed):
        await live()
    for _ in range(other_deaths):  # each life ends before the pause does
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(live(), 0.01)
    monkeypatch.setattr(suspects, "PAUSE_BEFORE_TRIAL_S", 0)
    for _ in range(trials_wanted - 1):
        with pytest.raises(Killed):
            await live()
    with pytest.raises(Unprocessable, match=f"died {trials_wanted} times"):
        await live()
    assert len(trials) == trials_wanted


async def test_a_cancellation_that_meets_an_answer_still_ends_the_task(log):
    async def ask(after_cancel):
        while not after_cancel.is_set():
            await log.backend.has_blob("queues/none")
            await asyncio.sleep(0)

    for turns in range(300):  # so it falls on every step of a request
        task = asyncio.create_task(ask(after_cancel := asyncio.Event()))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        after_cancel.set()
        with pytest.raises(asyncio.CancelledError):
            await task


async def test_a_stop_is_no_death(log):
    await submit(log, "a")
    for _ in range(SUSPECT_FROM_DELIVERY + DEATHS_ALONE):
        stopping = asyncio.Event()

        async def handle(record, stopping=stopping):
            stopping.set()
            await asyncio.sleep(PATIENCE_S)

        async with asyncio.timeout(PATIENCE_S):
            await consume(log, Consumer("ingest", SUBMITTED, handle), stopping, grace_s=0)
    assert await log.last_of(RunFailed, "a") is None


async def test_long_work_is_not_done_twice(log):
    calls, finished = [], asyncio.Event()

    async def handle(record):
        calls.append(record.event.id)
        await asyncio.sleep(3)  # longer than a loan
        finished.set()

    await submit(log, "a")
    async with consuming(log, handle, concurrency=2, heartbeat_s=0.1):
        await finished.wait()
    assert calls == ["submit-a"]


async def test_what_a_handler_adds_to_a_deleted_run_is_purged(log):
    calls = []

    async def handle(record):
        calls.append(record.event.type)
        if record.event.type == RunSubmitted.TYPE:
            await log.emit("api", "deleted", RunDeleted(run_id="a"))
            await log.purge("a")
            await log.emit("ingest", "late", large_read("a"))

    async def is_purged():
        return not await log.last_of(EvidenceRead, "a")

    await submit(log, "a")
    async with consuming(log, handle):
        await soon(lambda: asyncio.sleep(0, RunDeleted.TYPE in calls))
        await soon(is_purged)
