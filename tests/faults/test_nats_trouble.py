"""The NATS backend, when its server is killed, frozen, full or one of three."""

import asyncio
import errno
import io
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import SimpleNamespace

import nats
import pytest

from rankscope_eventlog.backend import EVENTS
from rankscope_eventlog.consumer import patiently
from rankscope_eventlog.errors import CannotOpen, Unavailable
from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_eventlog.jetstream_blobs import BLOB_STREAM
from rankscope_eventlog.jetstream_leader import LeaderWatch
from rankscope_eventlog.nats_options import NatsOptions
from tests.server.calls import soon
from tests.servers import PATIENCE_S, Nats, NatsCluster

pytestmark = pytest.mark.anyio
TYPE, KEY = "run.submitted", f"a/{'0' * 64}"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def server():
    with Nats() as server:
        yield server


@asynccontextmanager
async def opened(url, replicas=None):
    backend = JetStreamBackend(url, loan_s=0.5, options=NatsOptions(replicas=replicas))
    try:
        async with asyncio.timeout(PATIENCE_S):
            await patiently(backend.open)
            yield backend
    finally:
        await backend.close()


@asynccontextmanager
async def administering(url):
    async with await nats.connect(url.split(",")) as client:
        yield client.jetstream(timeout=PATIENCE_S)


async def taken(queue):
    return await soon(lambda: patiently(lambda: queue.take(0.2)))


async def test_events_ids_blobs_and_loans_outlive_a_kill(server):
    async with opened(server.url) as backend:
        queue, stored = await backend.queue("one", [TYPE]), await backend.append("id", TYPE, "a", b"first")
        await backend.put_blob(KEY, io.BytesIO(b"evidence"))
        await taken(queue)
        await asyncio.to_thread(server.kill)
        await asyncio.to_thread(server.start)
        assert await patiently(lambda: backend.append("id", TYPE, "a", b"again")) == stored
        assert (await taken(queue)).stored == stored
        async with backend.open_blob(KEY) as file:
            assert file.read() == b"evidence"


async def test_a_close_hangs_up_on_a_server_that_never_greeted():
    callers = asyncio.Queue()
    async with await asyncio.start_server(lambda *caller: callers.put_nowait(caller), "127.0.0.1", 0) as mute:
        backend = JetStreamBackend(f"nats://127.0.0.1:{mute.sockets[0].getsockname()[1]}")
        opening = asyncio.create_task(backend.open())
        reader, writer = await callers.get()
        await soon(lambda: asyncio.sleep(0, backend._client.is_connecting))
        opening.cancel()
        await asyncio.wait([opening])
        await backend.close()
        assert await asyncio.wait_for(reader.read(), PATIENCE_S) == b""
        writer.close()


async def test_a_queue_that_nats_lost_is_made_again(server):
    async with opened(server.url) as backend, administering(server.url) as jetstream:
        queue = await backend.queue("one", [TYPE])
        await jetstream.delete_consumer(EVENTS.name, "one")
        stored = await backend.append("id", TYPE, "a", b"event")
        assert (await taken(queue)).stored == stored


async def test_a_stream_that_is_not_found_is_an_outage_and_no_answer(server):
    async with opened(server.url) as backend, administering(server.url) as jetstream:
        for stream in (EVENTS.name, BLOB_STREAM):
            await jetstream.delete_stream(stream)
        for read in (backend.get(1), backend.last_of("run.deleted", "a"), backend.open_blob(KEY).__aenter__()):
            with pytest.raises(Unavailable):
                await read


@pytest.mark.parametrize("limited", ["server", "account"])
async def test_a_full_store_says_so_and_keeps_what_it_has(limited):
    config = {
        "server": "jetstream { max_file_store: 2MB }",
        "account": "accounts { A { jetstream { max_file: 2MB }, users: [{user: a, password: a}] } }\nno_auth_user: a",
    }
    with Nats(config=config[limited]) as server:
        async with opened(server.url) as backend:
            stored, room = await backend.append("id", TYPE, "a", bytes(500_000)), await backend.room_bytes()
            assert room == (pytest.approx(2 * 2**20 - 500_000, abs=1000) if limited == "account" else None)
            with pytest.raises(OSError, match="no room") as refusal:
                await backend.put_blob(KEY, io.BytesIO(bytes(4 * 2**20)))
            assert (refusal.value.errno, await backend.get(stored.sequence)) == (errno.ENOSPC, stored)


async def test_replicas_on_a_single_server_are_refused_by_name(server):
    for _ in ("a new stream", "one that exists"):
        with pytest.raises(CannotOpen, match="--nats-replicas 3 needs a NATS cluster"):
            async with opened(server.url, replicas=3):
                pass
        async with opened(server.url):
            pass


async def copies(jetstream):
    """Of the events, the blobs and a queue: on how many servers each is up to date."""
    groups = [(await jetstream.stream_info(name)).cluster for name in (EVENTS.name, BLOB_STREAM)]
    groups.append((await jetstream.consumer_info(EVENTS.name, "one")).cluster)
    return {1 + sum(bool(peer.current) for peer in group.replicas or []) for group in groups}


async def have_copies(url, count):
    async with await nats.connect(url.split(",")) as client:
        with suppress(nats.errors.Error, TimeoutError):  # a group that grows elects anew
            return await copies(client.jetstream(timeout=1)) == {count}


async def test_a_cluster_gets_three_replicas_unless_told_and_they_are_only_ever_raised(caplog):
    with NatsCluster() as cluster:
        async with opened(cluster.url, replicas=1) as backend:
            await backend.queue("one", [TYPE])
            stored = await backend.append("id", TYPE, "a", b"event")
        for asked, held in [(None, 1), (3, 3), (1, 3)]:
            async with opened(cluster.url, replicas=asked):
                await soon(partial(have_copies, cluster.url, held))
        assert "--nats-replicas 3" in caplog.text
        async with opened(cluster.url) as backend:
            assert await patiently(lambda: backend.get(stored.sequence)) == stored

    with NatsCluster() as cluster:
        async with opened(cluster.url) as backend:
            await patiently(lambda: backend.queue("one", [TYPE]))
            await soon(partial(have_copies, cluster.url, 3))


class Elections:
    """Stands for NATS, whose new leader lags for too short a time to be caught at will."""

    def __init__(self, *states):
        self.states = list(states)

    async def stream_info(self, _):
        leader, last = self.states.pop(0)
        return SimpleNamespace(cluster=SimpleNamespace(leader=leader), state=SimpleNamespace(last_seq=last))


@pytest.mark.parametrize(
    "states", [[("n1", 9)], [("n2", 3), ("n2", 9), ("n2", 9)], [(None, 0), ("n1", 3), ("n1", 9), ("n1", 9)]]
)
async def test_a_new_leader_is_read_only_once_it_has_caught_up(monkeypatch, states):
    monkeypatch.setattr("rankscope_eventlog.jetstream_leader._TRUSTED_S", 0)
    monkeypatch.setattr("rankscope_eventlog.jetstream_leader._PAUSE_S", 0)
    elections = Elections(("n1", 5), ("n1", 5), *states)
    watch = LeaderWatch(elections, "stream")
    await watch.caught_up()
    await patiently(watch.caught_up)
    assert elections.states == []


@pytest.mark.drill
async def test_a_frozen_server_is_an_outage_that_ends(server):
    async with opened(server.url) as backend:
        with server.frozen():
            # More than the sockets hold, so that the client cannot even write.
            writes = [backend.append(f"{number}", TYPE, "a", bytes(900_000)) for number in range(30)]
            errors = await asyncio.gather(*writes, return_exceptions=True)
            assert {type(error) for error in errors} == {Unavailable}
        stored = await patiently(lambda: backend.append("after", TYPE, "b", b"event"))
        assert await backend.last_of(TYPE, "b") == stored
        with server.frozen():
            writes = [backend.append(f"{number}", TYPE, "a", bytes(900_000)) for number in range(30)]
            await asyncio.gather(*writes, backend.close(), return_exceptions=True)


@pytest.mark.drill
@pytest.mark.parametrize("sent_bytes", [1, 900_000])
async def test_a_frozen_leader_is_left_for_another_server(sent_bytes):
    with NatsCluster() as cluster:
        async with opened(cluster.url):
            leader = cluster.leader(EVENTS.name)
        async with opened(leader.url) as backend:  # it learns of the others from this one
            stored = await patiently(lambda: backend.append("id", TYPE, "a", b"event"))
            with leader.frozen():
                writes = [partial(backend.append, f"{number}", TYPE, "b", bytes(sent_bytes)) for number in range(30)]
                await asyncio.gather(*map(patiently, writes))
                assert await patiently(lambda: backend.last_of(TYPE, "a")) == stored
