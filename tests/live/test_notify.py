import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from rankscope_advisor.notify import notify_consumer
from rankscope_advisor.notify.messages import hold_message, verdict_message
from rankscope_advisor.notify.webhook import seconds_to_wait
from rankscope_eventlog.consumer import consume
from rankscope_schemas.causes import Cause
from rankscope_schemas.events import DiagnosisCompleted, NodeHeld, RunDeleted, RunFailed, RunSubmitted, fresh_id
from rankscope_schemas.nodes import Fault
from rankscope_schemas.report import Culprit, Evidence, Health, JobSummary, Metrics, Verdict
from rankscope_store.tables.advisor import notifications
from tests.server.conftest import anyio_backend, database, log, new_backend  # noqa: F401
from tests.servers import eventually, free_port
from tests.webhook import SECRET, Webhook

# ruff: noqa: F811
pytestmark = pytest.mark.anyio
on_both_backends = pytest.mark.parametrize("urls", ["embedded", "cluster"], indirect=True)


@pytest.fixture
def urls(request):
    if getattr(request, "param", "embedded") == "embedded":
        return {}
    return {"nats_url": request.getfixturevalue("nats_url"), "database_url": request.getfixturevalue("new_database")()}


@pytest.fixture
def hook():
    with Webhook() as server:
        yield server


def diagnosis(revision=1, cause=Cause.GPU_LOST, gpu=1, failed=True, run_id="run", text="Xid 79", confidence="high"):
    evidence = [Evidence(file="dmesg.txt", line=3, text=text)]
    verdict = Verdict(
        cause=cause, confidence=confidence, summary=text, culprits=[Culprit(host="node07", gpu=gpu)], evidence=evidence
    )
    parts = {
        "findings": [],
        "inputs": [],
        "metrics": Metrics(),
        "health": Health(score=0),
        "job": JobSummary(failed=failed),
    }
    return DiagnosisCompleted(run_id=run_id, revision=revision, uploads=[], rules_version="1", verdict=verdict, **parts)


def hold(dry_run, simulated=False):
    fault = Fault(kind="heat", summary="hot", since=datetime.now(UTC), needs="time", simulated=simulated)
    return NodeHeld(
        node="node07", hold_id="h1", scheduler="slurm", dry_run=dry_run, summary="GPU 1 is hot.", reasons=[fault]
    )


@pytest.fixture
def tell(log, database, hook):
    async def tell(data, url=hook.url, pauses_s=(0, 0)):
        record = await log.emit("diagnose", fresh_id(), data)
        await notify_consumer(log, database, url, pauses_s).handle(record)
        return record

    return tell


def test_log_text_cannot_ping_or_link_and_is_bounded():
    text = "<!channel> @here <https://a.example|docs>\n" + "&" * 100_000
    body = verdict_message("e", diagnosis(text=text), RunSubmitted(run_id="run", name="<@U1>")).body
    assert "&lt;!channel&gt;" in body["text"]
    assert not any(live in body["text"] for live in ("<", ">", "@here"))
    assert len(body["text"]) <= 3000
    assert len(json.dumps(body)) < 6000


def test_dry_runs_and_simulations_are_marked():
    assert (
        hold_message("e", 1, hold(True, True))
        .body["text"]
        .startswith("[simulated] Dry run: node node07 would be drained")
    )
    assert hold_message("e", 1, hold(False)).body["text"] == "Node node07 was drained\nGPU 1 is hot."
    body = verdict_message("e", diagnosis(), RunSubmitted(run_id="run", source="simulation")).body
    assert body["simulated"] and body["text"].startswith("[simulated] Run run failed")


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("Tue, 12 May 2026 14:00:30 GMT", 30), ("soon", 0), ("", 0)])
def test_retry_after(header, seconds):
    assert seconds_to_wait(header, datetime(2026, 5, 12, 14, tzinfo=UTC)) == seconds


@on_both_backends
async def test_replicas_and_redelivery_post_once(log, database, hook):
    for data in (diagnosis(), hold(True), hold(True), hold(False)):
        record = await log.emit("diagnose", fresh_id(), data)
        await asyncio.gather(*(notify_consumer(log, database, hook.url).handle(record) for _ in range(3)))
    assert [post.get("dry_run") for post in hook.posts] == [None, True, False]


async def test_a_revision_is_posted_only_for_another_cause_or_culprit(tell, hook):
    await tell(diagnosis(1, Cause.STRAGGLER, failed=False, confidence="low", run_id="young"))
    await tell(diagnosis(1, Cause.HEALTHY, failed=False))
    await tell(diagnosis(2, Cause.INCONCLUSIVE, failed=False))
    await tell(diagnosis(3, Cause.INCONCLUSIVE))
    await tell(diagnosis(4))
    await tell(diagnosis(5, text="other words"))
    await tell(diagnosis(7, gpu=2))
    await tell(diagnosis(6, gpu=3))
    assert [post["revision"] for post in hook.posts] == [3, 4, 7]


async def test_passing_trouble_is_tried_again_after_the_time_asked_for(tell, hook, caplog):
    hook.answers += [(503, {}, ""), (429, {"Retry-After": "0.2"}, "rate_limited")]
    await tell(diagnosis())
    assert len(hook.posts) == 3
    assert "again in 0.2 s: it answered 429 Too Many Requests (rate_limited)" in caplog.text


async def test_failures_end_in_the_servers_log_without_the_url(tell, hook, log, caplog):
    hook.answers += [(404, {}, "no_service"), (400, {}, f"Cannot POST /{SECRET}"), *[(500, {}, "")] * 3]
    for revision in (1, 2, 3):
        await tell(diagnosis(revision))
    await tell(diagnosis(4), url=f"http://127.0.0.1:{free_port()}/{SECRET}")
    assert [post["revision"] for post in hook.posts] == [1, 2, 3, 3, 3]
    for said in ("1: it answered 404 Not Found (no_service)", "3: it answered 500", "3: it cannot be reached"):
        assert f"is not posted to the webhook, at attempt {said}" in caplog.text
    assert SECRET not in caplog.text
    assert not await log.last_of(RunFailed, "run")


async def test_a_run_that_is_deleted_between_attempts_is_dropped(tell, hook, log, database):
    hook.answers += [(500, {}, "")] * 1000
    posting = asyncio.create_task(tell(diagnosis(), pauses_s=[0.05] * 999))
    await asyncio.to_thread(eventually, lambda: hook.posts)
    await tell(RunDeleted(run_id="run"))
    await posting
    await tell(RunDeleted(run_id="run"))  # as the consumer loop does after each handler
    assert hook.answers
    async with database.reading() as connection:
        assert not (await connection.execute(notifications.select())).all()


@on_both_backends
async def test_the_backlog_is_passed_over_but_not_what_came_during_a_stop(log, database, hook):
    async def serve_until_posted(run_id, emit):
        stopping = asyncio.Event()
        serving = asyncio.create_task(consume(log, notify_consumer(log, database, hook.url), stopping, 5))
        event = await log.wrap("diagnose", fresh_id(), diagnosis(run_id=run_id))
        if emit:
            await log.publish(event.model_copy(update={"time": event.time + timedelta(minutes=1)}))
        await asyncio.to_thread(eventually, lambda: hook.posts and hook.posts[-1]["run_id"] == run_id)
        stopping.set()
        await serving

    await log.emit("diagnose", fresh_id(), diagnosis(run_id="old"))
    await serve_until_posted("first", emit=True)
    await log.emit("diagnose", fresh_id(), diagnosis(run_id="missed"))
    await serve_until_posted("missed", emit=False)
    assert [post["run_id"] for post in hook.posts] == ["first", "missed"]


def test_a_job_that_has_not_failed_is_not_said_to_have():
    text = verdict_message("id", diagnosis(failed=False), RunSubmitted(run_id="run")).body["text"]
    assert text.startswith("Run run shows a fault: ")
    text = verdict_message("id", diagnosis(failed=False), RunSubmitted(run_id="run", source="live")).body["text"]
    assert text.startswith("Run run failed: ")
