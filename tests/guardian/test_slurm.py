"""A server that guards a real Slurm of two nodes."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from rankscope_guardian.fleet import Fleet, Machine, Order, Refused
from rankscope_guardian.slurm import SlurmAdapter, machines_in
from tests.guardian.guarding import NO_BREAKER, QUICK, Guarding, lost_gpu, scraped_again, scraping
from tests.server.calls import Api
from tests.servers import eventually
from tests.slurm import NODES, slurm_cluster

ENFORCING = ("--guard=slurm", "--enforce", *QUICK, *NO_BREAKER)


@pytest.fixture
def slurm():
    with slurm_cluster() as started:
        yield started


def shown(slurm, node):
    """Whether it is drained, and the reason."""
    text = slurm.run("scontrol", "show", "node", node).stdout
    reason = re.search(r"Reason=(.*) \[", text)
    return "DRAIN" in re.search(r" State=(\S+)", text)[1], reason and reason[1]


def update(slurm, node, *changes):
    slurm.run("scontrol", "update", f"NodeName={node}", *changes)


def test_it_drains_resumes_and_yields(tmp_path, slurm, exporters):
    gpus = exporters(*NODES, "ALL")
    one, two = NODES
    update(slurm, two, "State=DRAIN", "Reason=rankscope:gpu_lost")  # as a person pastes it from a playbook
    for exporter in gpus.values():
        exporter.set(0, "hot")
    with Guarding(tmp_path, {"PATH": slurm.path_with_scontrol()}, *ENFORCING, *scraping(gpus)) as server:
        [held] = server.watching().decided(one, 1)
        assert held["scheduler"] == "slurm"
        assert shown(slurm, one) == (True, f"rankscope-guardian {held['hold_id']}: {held['summary']}")
        assert held["summary"].startswith("[simulated] GPU 0 is too hot")
        server.says(f"{two}: Left alone, as it is out of service already")
        server.says("ALL is not the name of exactly one node")
        for name in (two, one):
            gpus[name].set(0, None)
        assert server.decided(one, 2)[1]["by"] == "guardian"
        assert [shown(slurm, name) for name in NODES] == [(False, None), (True, "rankscope:gpu_lost")]

        with Api(server.url) as api:
            scraped_again(gpus[one], 11)  # a log's stamps are in whole seconds, and this one must follow the release
            api.diagnosed(lost_gpu(f"{one}.cluster.example", ago=timedelta()))
        assert server.decided(one, 3)[2]["reasons"][0]["xid"] == 79
        update(slurm, one, "State=RESUME")
        assert server.decided(one, 4)[3]["by"] == "person"

        update(slurm, two, "State=RESUME", "AvailableFeatures=a100,rankscope-ignore")
        for name in NODES:
            gpus[name].set(1, "slowdown")
        server.decided(one, 5)
        server.says(f"{two}: Left alone, as it is opted out")
        update(slurm, one, "State=DOWN", "Reason=new power supply")
        assert "took the hold over" in server.decided(one, 6)[5]["summary"]
        gpus[one].set(1, None)
        scraped_again(gpus[one], 10)
        assert [shown(slurm, name) for name in NODES] == [(True, "new power supply"), (False, None)]
    assert " ERROR " not in server.output


@pytest.mark.drill
def test_a_user_who_may_not_drain_is_told_so_and_may_still_report(tmp_path, slurm, exporters):
    slurm.folder.chmod(0o755)
    variables = {"PATH": slurm.path_with_scontrol("setpriv", "--reuid=65534")}
    with Guarding(tmp_path, variables, *ENFORCING) as server:
        eventually(lambda: server.child.poll() is not None)
        assert (server.child.returncode, "SlurmUser" in server.output) == (2, True), server.output
    gpus = exporters(NODES[0])
    gpus[NODES[0]].set(0, "hot")
    with Guarding(tmp_path, variables, "--guard=slurm", *QUICK, *scraping(gpus)) as server:
        assert server.watching().decided(NODES[0], 1)[0]["dry_run"]
    assert shown(slurm, NODES[0]) == (False, None)


@pytest.mark.drill
def test_an_outage_of_slurmctld_loses_no_decision(tmp_path, exporters):
    gpus = exporters(node := NODES[0])
    with (
        slurm_cluster("MessageTimeout=2") as slurm,
        Guarding(tmp_path, {"PATH": slurm.path_with_scontrol()}, *ENFORCING, *scraping(gpus)) as server,
    ):
        server.watching().wait_for(lambda: gpus[node].scrapes > 1)
        slurm.run("scontrol", "shutdown", "slurmctld")
        server.says("Unable to contact slurm controller")
        gpus[node].set(0, "xid79")
        server.says("deciding: scontrol")
        slurm.run("sh", "-c", "slurmctld > /dev/null 2>&1")
        server.decided(node, 1)
        assert "Xid 79" in shown(slurm, node)[1]


RECORDS = """\
NodeName=a Arch=x86_64 CoresPerSocket=1
   AvailableFeatures=(null)
   Gres=shard:8,gpu:a100:4(S:0-1)
   State=MIXED+DRAIN ThreadsPerCore=1 TmpDisk=0
   BootTime=1780000000 SlurmdStartTime=1780000100
   Reason=rankscope-guardian 0c6f1d52-52b7-5c0e-8f0e-7d1c7b3f9a11: State=DOWN Gres=none [root@1780000200]

NodeName=b CoresPerSocket=1
   AvailableFeatures=not-rankscope-ignore
   Gres=(null)
   State=DOWN+NOT_RESPONDING ThreadsPerCore=1
   BootTime=None SlurmdStartTime=None
   Reason=Not responding [slurm@1780000200]
   Comment=see

NodeName=c in the rack below

"""


def test_reasons_and_comments_do_not_pass_for_fields():
    booted_at, mark = datetime.fromtimestamp(1780000000, UTC), "0c6f1d52-52b7-5c0e-8f0e-7d1c7b3f9a11"
    assert list(machines_in(RECORDS).values()) == [
        Machine("a", cordoned=True, mark=mark, has_gpus=True, booted_at=booted_at),
        Machine("b", down=True),
    ]
    assert machines_in("No nodes in the system\n") == {}


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["ALL", "all", "node[01-02]", "node01,node02", "-a", "node01 State=DOWN", ""])
async def test_a_name_that_could_be_several_reaches_no_command(name, tmp_path, monkeypatch):
    (script := tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/called\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Fleet(map(Machine, NODES)).find(name) is None
    with pytest.raises(Refused):
        await SlurmAdapter(1).carry_out(Order("uncordon"), Machine(name))
    await SlurmAdapter(1).carry_out(Order("uncordon"), Machine("node01"))
    assert (tmp_path / "called").read_text() == "update NodeName=node01 State=UNDRAIN\n"
