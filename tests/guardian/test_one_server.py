"""One enforcing server on a real kube-apiserver, with the shipped rights. Each test has Nodes of its own.

A test that nothing happens ends with a control: a later fault that does hold a node. The guardian takes events in
order, and nodes by name, so by then it has weighed what came before.
"""

import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from rankscope_schemas.probe import STRAGGLER_ANNOTATION, StragglerAnnotation
from rankscope_simulator.exporter import SimulatedExporter
from rankscope_simulator.writers.evidence import BANNER
from tests.guardian.guarding import NO_BREAKER, QUICK, Guarding, Nodes, lost_gpu, scraped_again, scraping
from tests.server.calls import Api
from tests.servers import eventually, free_port
from tests.shipped_rbac import kubectl, shipped_kubeconfig
from tests.tools.probe import probes

SCRAPED = ("hot", "lost", "app", "stale", "z-gauge", "theirs", "overruled", "opted", "z-opted", "retaken", "stranger")


@pytest.fixture(scope="module")
def nodes(own_cluster):
    yield Nodes(own_cluster)
    Nodes(own_cluster).remove_all()


@pytest.fixture(scope="module")
def gpus():
    with ExitStack() as stack:
        yield {name: stack.enter_context(SimulatedExporter(name, gpus=2)) for name in SCRAPED}


@pytest.fixture(scope="module")
def server(tmp_path_factory, as_guardian, nodes, gpus):
    gpus["stale"].set(0, "xid79")  # before anyone looked
    for name in SCRAPED[:-1]:
        nodes.add(name)
    flags = ["--guard=kubernetes", "--enforce", *QUICK, *NO_BREAKER, *scraping(gpus)]
    with Guarding(tmp_path_factory.mktemp("guardian"), as_guardian, *flags) as server:
        server.watching().wait_for(lambda: all(exporter.scrapes > 1 for exporter in gpus.values()))
        yield server


@pytest.fixture
def api(server):
    with Api(server.url) as client:
        yield client


def annotate(nodes, name, ago):
    at = datetime.now(UTC) - ago
    value = StragglerAnnotation(measured_at=at, simulated=False, summary="It is slow.", time_s=1, reference_s=0.1)
    nodes.patch(name, {"metadata": {"annotations": {STRAGGLER_ANNOTATION: value.model_dump_json()}}})


def known(server, nodes, *names):
    """Adds Nodes, and returns once the guardian has seen them: it tells of a later one that it must leave alone."""
    for name in names:
        nodes.add(name)
    nodes.add(marker := f"{names[0]}-seen", labels={"rankscope.io/guardian": "ignore"})
    annotate(nodes, marker, timedelta())
    server.says(f"{marker}: Left alone")


@pytest.mark.drill
def test_a_hot_gpu_is_cordoned_with_an_event_and_released_once_cool(server, api, nodes, gpus, own_cluster):
    nodes.patch("hot", {"metadata": {"annotations": {"team": "vision"}}})
    gpus["hot"].set(1, "hot")
    [held] = server.decided("hot", 1)
    assert nodes.is_cordoned("hot")
    assert nodes.annotations("hot")["rankscope.io/hold"].startswith(held["hold_id"])
    assert [(fault["kind"], fault["gpu"], fault["simulated"]) for fault in held["reasons"]] == [("heat", 1, True)]
    assert "DCGM_FI_DEV_GPU_TEMP" in nodes.event("hot", "NodeHeld")
    described = kubectl(own_cluster, "describe", "node", "hot").stdout.partition("\nEvents:")[2]
    assert "[simulated] GPU 1 is too hot" in described
    assert held["hold_id"] in api.get("/api/nodes/hot").text

    gpus["hot"].set(1, None)
    _, released = server.decided("hot", 2)
    assert (released["type"], released["by"], released["hold_id"]) == ("node.released", "guardian", held["hold_id"])
    assert (nodes.is_cordoned("hot"), nodes.annotations("hot")) == (False, {"team": "vision"})
    assert "clear" in nodes.event("hot", "NodeReleased")


@pytest.mark.drill
def test_the_probes_drill_cordons_and_its_clean_run_releases(server, nodes, own_cluster, tmp_path):
    names = ["probed-1", "probed-2", "probed-3"]
    for name in names:
        nodes.add(name)
    kubeconfig = shipped_kubeconfig(own_cluster, "rankscope-probe")
    with probes.fleet(tmp_path, {name: f"127.0.0.1:{free_port()}" for name in names}) as file:
        probes.run(file, "--annotate-stragglers", "--simulate-fault=probed-2", KUBECONFIG=kubeconfig)
        [held] = server.decided("probed-2", 1)
        assert nodes.is_cordoned("probed-2")
        assert [(fault["kind"], fault["simulated"]) for fault in held["reasons"]] == [("straggler", True)]
        assert "[simulated]" in nodes.event("probed-2", "NodeHeld")
        eventually(lambda: probes.run(file, "--annotate-stragglers", KUBECONFIG=kubeconfig).returncode == 0)
    assert server.decided("probed-2", 2)[1]["by"] == "guardian"
    assert (nodes.is_cordoned("probed-2"), nodes.annotations("probed-2")) == (False, {})


def test_a_lost_gpu_is_held_until_a_reboot(server, nodes, gpus):
    nodes.boot("lost", "first")
    gpus["lost"].set(0, "xid79")
    server.decided("lost", 1)
    assert "needs a reset" in nodes.event("lost", "NodeHeld")
    gpus["lost"].set(0, "xid13")  # the gauge moves on, and the collector sees nothing wrong
    scraped_again(gpus["lost"], 10)  # twice --release-after
    assert nodes.is_cordoned("lost")
    nodes.boot("lost", "second")
    assert server.decided("lost", 2)[1]["by"] == "guardian"
    assert not nodes.is_cordoned("lost")


def test_never_for_an_applications_xid_a_stale_gauge_or_an_unknown_node(server, nodes, gpus):
    gpus["app"].set(0, "xid13")
    gpus["stranger"].set(0, "hot")
    scraped_again(gpus["app"], 4)
    gpus["z-gauge"].set(0, "xid79")
    server.decided("z-gauge", 1)
    assert [(nodes.is_cordoned(name), server.decisions(name)) for name in ("app", "stale")] == [(False, [])] * 2
    assert server.output.count("stranger is not the name of exactly one node") == 1


def test_never_for_an_old_log_a_future_one_a_simulation_or_a_programs_error(server, api, nodes):
    known(server, nodes, "old", "future", "raised", "simulated", "z-real.cluster.local")
    files = lost_gpu("simulated")  # the simulator's own dates are too old to count anyway
    report = api.diagnosed(files | {"slurm-7310.out": f"{BANNER}\n".encode() + files["slurm-7310.out"]})
    assert (report["verdict"]["cause"], report["verdict"]["confidence"]) == ("gpu_lost", "high")
    for name, ago in {"old": timedelta(days=3), "future": timedelta(hours=-2)}.items():
        verdict = api.diagnosed(lost_gpu(name, ago))["verdict"]
        assert (verdict["cause"], verdict["confidence"], verdict["culprits"][0]["host"]) == ("gpu_lost", "high", name)
    files = {
        name: re.sub(rb"79, pid.*", b"31, pid=52312, MMU Fault", text) for name, text in lost_gpu("raised").items()
    }
    verdict = api.diagnosed(files)["verdict"]
    assert (verdict["cause"], verdict["culprits"][0]["host"]) == ("kernel_fault", "raised")

    run = api.diagnosed(lost_gpu("z-real"))
    [held] = server.decided("z-real.cluster.local", 1)
    assert [(fault["run_id"], fault["gpu"], fault["xid"]) for fault in held["reasons"]] == [(run["id"], 2, 79)]
    assert "z-real/dmesg.txt:2: " in nodes.event("z-real.cluster.local", "NodeHeld")
    assert [name for name in ("old", "future", "raised", "simulated") if nodes.is_cordoned(name)] == []


@pytest.mark.parametrize("name", ["corrected", "deleted"])
def test_a_correction_or_a_deletion_releases(server, api, nodes, name):
    known(server, nodes, name)
    run = f"/api/runs/{api.diagnosed(lost_gpu(name))['id']}"
    server.decided(name, 1)
    assert nodes.is_cordoned(name)
    answer = api.delete(run) if name == "deleted" else api.post(f"{run}/correction", json={"reason": "a test rig"})
    assert answer.is_success, answer.text
    assert f"was {name}" in server.decided(name, 2)[1]["summary"]
    assert not nodes.is_cordoned(name)


def test_never_for_an_old_or_unreadable_annotation(server, nodes):
    for name in ("slow-once", "slow-garbled", "slow-now"):
        nodes.add(name)
    annotate(nodes, "slow-once", timedelta(hours=2))
    nodes.patch("slow-garbled", {"metadata": {"annotations": {STRAGGLER_ANNOTATION: "{"}}})
    known(server, nodes, "slow-z")
    annotate(nodes, "slow-now", timedelta(minutes=2))
    server.decided("slow-now", 1)
    assert [nodes.is_cordoned(name) for name in ("slow-once", "slow-garbled", "slow-now")] == [False, False, True]


def test_a_cordon_that_was_there_before_is_never_lifted(server, nodes, gpus):
    nodes.cordon("theirs")
    version = nodes.version("theirs")
    gpus["theirs"].set(0, "hot")
    assert "out of service already" in nodes.event("theirs", "NotHeld")
    gpus["theirs"].set(0, None)
    scraped_again(gpus["theirs"], 10)
    assert (nodes.version("theirs"), server.decisions("theirs")) == (version, [])


def test_a_persons_uncordon_stands_until_a_new_fault(server, nodes, gpus):
    gpus["overruled"].set(0, "hot")
    server.decided("overruled", 1)
    nodes.cordon("overruled", False)
    assert server.decided("overruled", 2)[1]["by"] == "person"
    eventually(lambda: nodes.annotations("overruled") == {})
    scraped_again(gpus["overruled"], 6)
    assert not nodes.is_cordoned("overruled")
    gpus["overruled"].set(1, "slowdown")
    assert [(fault["kind"], fault["gpu"]) for fault in server.decided("overruled", 3)[2]["reasons"]] == [
        ("slowdown", 1)
    ]


@pytest.mark.drill
def test_a_cordon_that_a_person_took_over_stays(server, nodes, gpus):
    gpus["retaken"].set(0, "hot")
    server.decided("retaken", 1)
    nodes.patch("retaken", {"metadata": {"annotations": {"rankscope.io/hold": None}}})
    assert server.decided("retaken", 2)[1]["by"] == "person"
    gpus["retaken"].set(0, None)
    scraped_again(gpus["retaken"], 12)
    assert (nodes.is_cordoned("retaken"), nodes.annotations("retaken")) == (True, {})


def test_a_node_that_is_opted_out_is_left_alone(server, nodes, gpus):
    nodes.patch("opted", {"metadata": {"labels": {"rankscope.io/guardian": "ignore"}}})
    for name in ("opted", "z-opted"):
        gpus[name].set(0, "hot")
    server.decided("z-opted", 1)
    assert "opted out" in nodes.event("opted", "NotHeld")
    assert not nodes.is_cordoned("opted")
    nodes.patch("opted", {"metadata": {"labels": {"rankscope.io/guardian": None}}})
    server.decided("opted", 1)
    assert nodes.is_cordoned("opted")


def test_nothing_went_wrong_on_the_way(server):
    assert " ERROR " not in server.output
