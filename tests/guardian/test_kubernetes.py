"""The adapter and the actor in this process, on a real kube-apiserver, where a test can cut in between two steps."""

import asyncio
import logging
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from rankscope_cluster.errors import ClusterUnusable
from rankscope_eventlog.backend import OBSERVATIONS
from rankscope_eventlog.embedded import EmbeddedBackend
from rankscope_eventlog.errors import Unavailable
from rankscope_eventlog.log import EventLog
from rankscope_guardian.casebook import Casebook
from rankscope_guardian.fleet import Order
from rankscope_guardian.kubernetes import KubernetesAdapter
from rankscope_guardian.policy import Policy, Scheduler
from rankscope_guardian.service import Guardian
from rankscope_schemas.events import NodeHeld, NodeObserved, fresh_id
from rankscope_schemas.nodes import Fault, node_key
from rankscope_store.database import Database
from tests.server.calls import soon
from tests.servers import eventually

pytestmark = pytest.mark.anyio
POLICY = Policy(enforce=True, release_after_s=1)


class Crash(BaseException):
    """No handler takes it."""


@pytest.fixture
async def adapter(as_guardian, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(as_guardian["KUBECONFIG"]))
    monkeypatch.setenv("no_proxy", "*")
    made = KubernetesAdapter()
    yield made
    await made.close()


@pytest.fixture
async def stores(tmp_path):
    logs = EventLog(EmbeddedBackend(tmp_path)), EventLog(EmbeddedBackend(tmp_path / "nodes", OBSERVATIONS))
    database = Database.sqlite(tmp_path / "tables.db")
    async with AsyncExitStack() as stack:
        for store in (logs[0].backend, logs[1].backend, database):
            await store.open()
            stack.push_async_callback(store.close)
        yield *logs, database


@asynccontextmanager
async def running(stores, policy=POLICY):
    stopping = asyncio.Event()
    task = asyncio.create_task(Guardian(*stores, Scheduler.KUBERNETES, policy).run(stopping, 5))
    try:
        yield
    finally:
        stopping.set()
        await task


async def heat(observations, node):
    now = datetime.now(UTC)
    faults = [Fault(kind="heat", summary="GPU 0 is hot", since=now, needs="time", gpu=0)]
    observed = NodeObserved(
        node=node, observed_at=now, valid_until=now + timedelta(hours=1), state="degraded", faults=faults
    )
    await observations.emit("ingest", fresh_id(), observed)


async def test_an_order_for_a_node_that_has_changed_does_nothing(adapter, nodes):
    nodes.add("raced")
    before = await adapter.read("raced")
    nodes.cordon("raced")
    await adapter.carry_out(Order("cordon", "id", "hot"), before)
    await adapter.carry_out(Order("uncordon"), before)
    assert (nodes.is_cordoned("raced"), nodes.annotations("raced")) == (True, {})


async def test_a_cordon_that_was_set_again_is_seen_to_be_anothers(adapter, nodes):
    nodes.add("retaken")
    await adapter.carry_out(Order("cordon", "id", "hot"), await adapter.read("retaken"))
    ours = await adapter.read("retaken")
    nodes.cordon("retaken", False)
    nodes.cordon("retaken")
    theirs = await adapter.read("retaken")
    assert [(one.cordoned, one.mark, one.taken_over) for one in (ours, theirs)] == [
        (True, "id", False),
        (True, "id", True),
    ]


async def test_a_dry_run_needs_no_right_to_patch(adapter, own_cluster, monkeypatch):
    await adapter.check_rights(enforce=True)
    monkeypatch.setenv("KUBECONFIG", str(own_cluster.kubeconfig_that_may(["get", "list", "watch"], "nodes")))
    for enforce, lacking in ((True, "patch nodes and create events"), (False, "create events")):
        with pytest.raises(ClusterUnusable, match=f"may not {lacking};"):
            await Guardian(None, None, None, Scheduler.KUBERNETES, Policy(enforce)).run(asyncio.Event(), 5)


@pytest.mark.usefixtures("adapter")
async def test_a_crash_after_the_patch_and_a_log_that_is_away_lose_nothing(stores, nodes, monkeypatch):
    log, observations, database = stores
    for name in ("crashed", "a-later"):
        nodes.add(name)
    carry_out = KubernetesAdapter.carry_out

    async def carry_out_and_crash(*arguments):
        await carry_out(*arguments)
        raise Crash

    async def away(_):
        raise Unavailable("the log is away")

    await heat(observations, "crashed")
    with monkeypatch.context() as broken, pytest.RaisesGroup(Crash):
        broken.setattr(KubernetesAdapter, "carry_out", carry_out_and_crash)
        await Guardian(*stores, Scheduler.KUBERNETES, POLICY).run(asyncio.Event(), 5)
    assert (nodes.is_cordoned("crashed"), nodes.events("crashed", "NodeHeld")) == (True, [])
    tally = await Casebook(log, database, Scheduler.KUBERNETES).tally(2, POLICY, datetime.now(UTC))
    assert tally.held == tally.taken == {"crashed"}

    await heat(observations, "a-later")
    with monkeypatch.context() as broken:
        broken.setattr(log, "publish", away)
        async with running(stores):
            await asyncio.to_thread(nodes.event, "crashed", "NodeHeld")
            await asyncio.to_thread(nodes.event, "a-later", "BreakerOpen")
    assert await log.all_of(NodeHeld, node_key("crashed")) == []

    async with running(stores):
        [held] = await soon(lambda: log.all_of(NodeHeld, node_key("crashed")))
    assert nodes.annotations("crashed")["rankscope.io/hold"] == f"{held.event.data['hold_id']}: GPU 0 is hot."
    assert (len(nodes.events("crashed", "NodeHeld")), nodes.is_cordoned("a-later")) == (1, False)


async def test_an_order_never_brings_a_deleted_node_back(adapter, nodes, own_cluster, monkeypatch):
    nodes.add("gone")
    before = await adapter.read("gone")
    nodes.remove_all()
    monkeypatch.setenv("KUBECONFIG", str(own_cluster.kubeconfig()))  # with the right to create one
    administrator = KubernetesAdapter()
    await administrator.carry_out(Order("cordon", "id", "hot"), before)
    await administrator.close()
    assert await adapter.read("gone") is None


@pytest.fixture
def database_url(new_database):
    return new_database()


@pytest.mark.usefixtures("adapter")
async def test_replicas_that_count_at_the_same_moment_stay_within_the_cap(
    stores, nodes, database_url, tmp_path, monkeypatch, caplog
):
    tally, names = Casebook.tally, ("left", "right")

    async def slow_tally(*arguments):
        counted = await tally(*arguments)
        await asyncio.sleep(0.1)  # long enough for the other to count too, if nothing keeps it out
        return counted

    async def are_watching():
        return caplog.text.count("guardian: watching") == 2

    caplog.set_level(logging.INFO)
    monkeypatch.setattr(Casebook, "tally", slow_tally)
    # A log for each, so that each hears of one fault.
    logs = {name: EventLog(EmbeddedBackend(tmp_path / name, OBSERVATIONS)) for name in names}
    async with AsyncExitStack() as stack:
        for name, observations in logs.items():
            nodes.add(name)
            for store in (observations.backend, database := Database.postgres(database_url)):
                await store.open()
                stack.push_async_callback(store.close)
            await stack.enter_async_context(running((stores[0], observations, database), Policy(enforce=True)))
        await soon(are_watching)
        await asyncio.sleep(0.2)  # for their first look at the nodes to end; a slow one only hides the race
        await asyncio.gather(*(heat(logs[name], name) for name in names))
        for name in names:
            await asyncio.to_thread(
                eventually, lambda name=name: nodes.events(name, "NodeHeld") + nodes.events(name, "BreakerOpen")
            )
    assert sorted(map(nodes.is_cordoned, names)) == [False, True]
