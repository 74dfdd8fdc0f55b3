"""Servers that stop, start again and run side by side, on a real kube-apiserver with the shipped rights."""

import asyncio
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from rankscope_eventlog.jetstream import JetStreamBackend
from rankscope_eventlog.log import EventLog
from tests.guardian.guarding import NO_BREAKER, QUICK, Guarding, lost_gpu, scraped_again, scraping
from tests.server.calls import Api
from tests.servers import eventually, postgres_rows

ENFORCING = ("--guard=kubernetes", "--enforce", *QUICK)


def holds_in(folder):
    with closing(sqlite3.connect(folder / "data" / "tables.db")) as tables:
        return tables.execute("SELECT * FROM holds ORDER BY held_at").fetchall()


def lose_the_database(folder):
    """The logs stay, and the guardian and the API start again at their first event."""
    for file in (folder / "data").glob("tables.db*"):
        file.unlink()
    for file in (folder / "data").rglob("events.db"):
        with closing(sqlite3.connect(file)) as log:
            log.executescript("DELETE FROM queues WHERE name LIKE 'guardian%' OR name = 'api'")


@pytest.mark.drill
def test_half_the_fleet_trips_the_breaker_which_survives_a_restart(tmp_path, as_guardian, nodes, exporters):
    fleet = [f"gpu{number:02}" for number in range(20)]
    for name in fleet:
        nodes.add(name, gpus=True)
        nodes.add(f"web-{name}")  # which do not raise the cap
    gpus = exporters(*fleet[:11])
    failing, late = fleet[:10], fleet[10]
    flags = (*ENFORCING, "--interval=0.25", *scraping(gpus))
    for name in failing:
        gpus[name].set(0, "hot")
    with Guarding(tmp_path, as_guardian, *flags) as server:
        server.wait_for(lambda: server.output.count("the breaker is open") == 8)
        held = eventually(lambda: len(held := list(filter(nodes.is_cordoned, fleet))) >= 2 and held)
        assert len(held) == 2
        refused = [name for name in failing if name not in held]
        assert "holds 2 nodes of 20" in nodes.event(refused[0], "BreakerOpen")
        with Api(server.url) as api:
            eventually(lambda: "the breaker is open" in api.get(f"/api/nodes/{refused[0]}").json()["reason"])
            eventually(lambda: "The hold ends once" in api.get(f"/api/nodes/{held[0]}").json()["reason"])
        for name in held:
            gpus[name].set(0, None)
        for name in held:
            server.decided(name, 2)
        server.kill()

    gpus[late].set(0, "hot")
    with Guarding(tmp_path, as_guardian, *flags) as server:
        assert "took 2 nodes in the last 60 minutes" in nodes.event(late, "BreakerOpen")
        assert list(filter(nodes.is_cordoned, fleet)) == []
        assert [len(nodes.events(name, "BreakerOpen")) for name in refused] == [1] * 8


@pytest.mark.drill
def test_a_dry_run_then_enforce_then_a_replay(tmp_path, as_guardian, nodes, exporters):
    gpus = exporters("hot", "overruled", "z-new")
    names = ["hot", "overruled", "blamed", "excused"]
    for name in (*names, "z-new"):
        nodes.add(name)
    versions = [nodes.version(name) for name in names]
    flags = ("--guard=kubernetes", *QUICK, *NO_BREAKER, *scraping(gpus))
    for name in names[:2]:
        gpus[name].set(0, "hot")
    with Guarding(tmp_path, as_guardian, *flags) as server, Api(server.watching().url) as api:
        for name in names[2:]:
            api.diagnosed(lost_gpu(name))
        assert [server.decided(name, 1)[0]["dry_run"] for name in names] == [True] * 4
        assert "would have cordoned" in nodes.event("hot", "WouldHold")
        assert [nodes.version(name) for name in names] == versions

    with Guarding(tmp_path, as_guardian, *flags, "--enforce") as server:
        for name in names:
            assert [one["dry_run"] for one in server.watching().decided(name, 3)] == [True, True, False]
            assert nodes.is_cordoned(name)
        for name in ("overruled", "excused"):
            nodes.cordon(name, False)
            server.decided(name, 4)
            eventually(lambda name=name: not nodes.annotations(name))

    holds, versions = holds_in(tmp_path), [nodes.version(name) for name in names]
    lose_the_database(tmp_path)
    with Guarding(tmp_path, as_guardian, *flags, "--enforce") as server, Api(server.watching().url) as api:
        assert holds_in(tmp_path) == holds
        api.diagnosed(lost_gpu("z-new"))
        server.decided("z-new", 1)
        gpus["z-new"].set(0, "hot")
        nodes.event("z-new", "HoldExtended")  # so both logs have been replayed
        assert [nodes.version(name) for name in names] == versions
        assert [len(server.decisions(name)) for name in names] == [3, 4, 3, 4]
        gpus["hot"].set(0, None)
        assert server.decided("hot", 4)[3]["by"] == "guardian"  # it still knows the cordon for its own
        assert [nodes.is_cordoned(name) for name in names] == [False, False, True, False]


@pytest.mark.drill
def test_two_replicas_act_once_and_share_the_cap(tmp_path, as_guardian, nodes, exporters, nats_url, new_database):
    gpus = exporters(*(f"gpu{number}" for number in range(8)))
    for name in gpus:
        nodes.add(name)
    urls = {"nats_url": nats_url, "database_url": new_database()}
    flags = ("guardian", "--enforce", "--release-after=0.5", "--max-held=3", "--max-per-window=3")
    with ExitStack() as stack:
        replicas = [stack.enter_context(Guarding(tmp_path, as_guardian, *flags, **urls)) for _ in range(2)]
        stack.enter_context(Guarding(tmp_path, as_guardian, "ingest", "--interval=0.2", *scraping(gpus), **urls))
        for replica in replicas:
            replica.watching()
        for exporter in gpus.values():
            exporter.set(0, "hot")
        eventually(lambda: all(nodes.events(name, "NodeHeld") or nodes.events(name, "BreakerOpen") for name in gpus))
        held = list(filter(nodes.is_cordoned, gpus))
        assert len(held) == 3
        for name in held:
            gpus[name].set(0, None)
        for name in held:
            nodes.event(name, "NodeReleased")
        eventually(lambda: not postgres_rows(urls["database_url"], "SELECT 1 FROM guardian_outbox"))
    assert [len(nodes.events(name, "NodeHeld") + nodes.events(name, "BreakerOpen")) for name in gpus] == [1] * 8
    once = Counter((kind, name) for name in held for kind in ("node.held", "node.released"))
    assert asyncio.run(decisions_in(nats_url)) == once
    assert not any(" ERROR " in replica.output for replica in replicas)


async def decisions_in(nats_url):
    log, found, sequence = EventLog(JetStreamBackend(nats_url)), Counter(), 0
    await log.backend.open()
    while record := await log.next_after(sequence):
        sequence = record.sequence
        found[record.event.type, record.event.data["node"]] += 1
    await log.backend.close()
    return found


@pytest.mark.drill
def test_a_cordon_that_was_lifted_and_set_again_while_it_was_away_is_not_its_own(
    tmp_path, as_guardian, nodes, exporters
):
    gpus = exporters("retaken", "kept")
    flags = ("--guard=kubernetes", *QUICK, *NO_BREAKER, *scraping(gpus))
    for name, exporter in gpus.items():
        nodes.add(name)
        exporter.set(0, "hot")
    with Guarding(tmp_path, as_guardian, *flags, "--enforce") as server:
        for name, exporter in gpus.items():
            server.watching().decided(name, 1)
            exporter.set(0, "slowdown")
    nodes.cordon("retaken", False)
    nodes.cordon("retaken")
    for exporter in gpus.values():
        exporter.set(0, None)
    with Guarding(tmp_path, as_guardian, *flags) as server:
        server.says("releases nothing without --enforce")
        assert "--enforce is off" in nodes.event("kept", "ReleaseDue")
        assert server.decided("retaken", 2)[1]["by"] == "person"
        assert nodes.is_cordoned("kept")
    with Guarding(tmp_path, as_guardian, *flags, "--enforce") as server:
        server.watching().decided("kept", 2)
        eventually(lambda: not nodes.annotations("retaken"))
    assert [nodes.is_cordoned(name) for name in gpus] == [True, False]


@pytest.mark.drill
def test_an_outage_of_the_api_server_loses_no_decision(tmp_path, own_cluster, as_guardian, nodes, exporters):
    gpus = exporters("cools", "fails")
    for name in gpus:
        nodes.add(name)
    gpus["cools"].set(0, "hot")
    with Guarding(tmp_path, as_guardian, *ENFORCING, *NO_BREAKER, *scraping(gpus)) as server:
        server.watching().decided("cools", 1)
        own_cluster.stop()
        try:
            gpus["cools"].set(0, None)
            gpus["fails"].set(0, "xid79")
            scraped_again(gpus["fails"], 3)
            gpus["fails"].set(0, "xid13")  # by the time of the return, only the guardian remembers
            server.says("Kubernetes cannot be reached")
        finally:
            own_cluster.start()
        assert "Xid 79" in nodes.event("fails", "NodeHeld")
        server.decided("cools", 2)
        assert [nodes.is_cordoned(name) for name in gpus] == [False, True]


@pytest.mark.drill
def test_what_is_missing_is_named(tmp_path, own_cluster):
    starts = {
        "Set KUBECONFIG": ("kubernetes", {"KUBECONFIG": tmp_path / "none"}),
        "may not patch nodes and create events": (
            "kubernetes",
            {"KUBECONFIG": own_cluster.kubeconfig_that_may(["get", "list", "watch"], "nodes")},
        ),
        "needs scontrol": ("slurm", {"PATH": tmp_path}),
    }
    (tmp_path / "sh").symlink_to("/bin/sh")
    with ExitStack() as stack:
        servers = {
            said: stack.enter_context(Guarding(tmp_path, variables, f"--guard={scheduler}", "--enforce"))
            for said, (scheduler, variables) in starts.items()
        }
        for said, server in servers.items():
            eventually(lambda server=server: server.child.poll() is not None)
            assert (server.child.returncode, "Traceback" in server.output) == (2, False), server.output
            assert said in " ".join(server.output.split())
