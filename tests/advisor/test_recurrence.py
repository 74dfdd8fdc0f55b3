"""What counts against a node, when it has failed again, and what the playbook makes of that."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from rankscope_advisor.playbook import playbook
from rankscope_catalog.aliases import same_nodes
from rankscope_catalog.blamed import HOST_FAULTS
from rankscope_catalog.involvement import involvement_of
from rankscope_catalog.recurrence import earlier_failures, failures, recent_failures
from rankscope_schemas.causes import Cause
from rankscope_schemas.diagnosis import Diagnosis
from rankscope_schemas.node_history import Blame
from rankscope_schemas.report import Correction, Culprit, Device, EarlierFailure, Placement
from tests.advisor.advising import WHOLE, check_commands, check_filled, diagnosis

NOW = datetime(2026, 5, 12, tzinfo=UTC)
GPU = Device(gpu=2, pci="0000:4c:00")


def on_nodes(*arguments, correction=None, rank_map=(), **options):
    found = Diagnosis(**dict(diagnosis(*arguments, **options)), rank_map=rank_map)
    return involvement_of(found).on_nodes("run", NOW, correction and Correction(at=NOW, **correction))


def blamed(*arguments, **options):
    return [blame.node for blame in on_nodes(*arguments, **options).blames]


def blame(run_id, hours, *devices, **more):
    known = {"node": "gpu5", "dated": True, "cause": Cause.GPU_LOST, "summary": ""} | more
    return Blame(run_id=run_id, at=NOW + timedelta(hours=hours), devices=devices, **known)


@pytest.mark.parametrize(
    "nodes",
    [
        [["gpu1.east.example", "gpu1.east", "GPU1", "gpu1"], ["gpu10"]],
        [["gpu1.east"], ["gpu1.west"], ["GPU1", "gpu1"]],
        [["10.0.0.1"], ["10"], [".a"], [".b"]],
    ],
)
def test_a_short_name_joins_the_only_long_one_that_it_fits(nodes):
    for names in permutations(name for node in nodes for name in node):
        assert sorted(same_nodes(names)) == sorted(nodes)


def test_only_a_fault_of_the_node_is_blame():
    assert {cause for cause in Cause if blamed(cause, WHOLE)} == HOST_FAULTS
    assert blamed(Cause.GPU_LOST, WHOLE, confidence="low") == []
    assert blamed(Cause.GPU_MEMORY_ERROR, WHOLE, xid=94) == []
    assert on_nodes(Cause.GPU_LOST, WHOLE, simulated=True) is None


def test_a_run_counts_once_on_each_machine_and_on_nothing_else():
    hosts = ["gpu5", "gpu5.east", "train-0", "localhost", "a/b", "a\0b", "x" * 300]
    run = on_nodes(Cause.GPU_LOST, WHOLE, hosts=hosts, rank_map=[Placement(rank=0, host="train-0", pod="train-0")])
    assert (run.nodes, [blame.node for blame in run.blames]) == (["gpu5.east"], ["gpu5.east"])


@pytest.mark.parametrize(
    ("cause", "expected"), [(None, ["gpu1"]), (Cause.LINK_FAILURE, ["gpu1"]), (Cause.APPLICATION_ERROR, [])]
)
def test_a_correction_moves_the_blame_only_for_a_fault_of_a_node(cause, expected):
    assert blamed(Cause.GPU_LOST, WHOLE, correction={"cause": cause, "culprits": [Culprit(host="gpu1")]}) == expected


@pytest.mark.parametrize(
    ("job", "at", "dated"),
    [
        ({"ended_at": "2026-05-01T02:00:00", "utc_offset_s": 7200}, datetime(2026, 5, 1, tzinfo=UTC), True),
        ({"ended_at": "--05-01T00:00:00"}, datetime(2026, 5, 1, tzinfo=UTC), True),
        ({"ended_at": "1970-01-01T00:03:00"}, NOW, False),
        ({"ended_at": "9999-12-31T23:59:59"}, NOW, False),
        ({}, NOW, False),
    ],
)
def test_a_failure_is_dated_by_its_logs_where_they_can_be_believed(job, at, dated):
    [found] = on_nodes(Cause.GPU_LOST, WHOLE, **job).blames
    assert (found.at, found.dated) == (at, dated)


@pytest.mark.parametrize(
    ("first", "hours", "second", "count"),
    [
        ({"job_id": "1"}, 0.01, {"job_id": "2"}, 1),  # two jobs shared the node
        ({"job_id": "1"}, 3, {"job_id": "1"}, 2),  # it was requeued
        ({"fingerprint": "a"}, 3, {"fingerprint": "a"}, 2),
        ({"fingerprint": "a"}, 3, {"fingerprint": "a", "dated": False}, 1),
        ({"fingerprint": "a", "job_id": "1"}, 3, {"fingerprint": "a", "job_id": "2", "dated": False}, 2),
        ({"dated": False}, 0, {"dated": False}, 2),
    ],
)
def test_which_runs_tell_of_one_failure(first, hours, second, count):
    assert len(failures([blame("a", 0, **first), blame("b", hours, **second)])) == count


def test_a_gpu_is_known_by_its_address_before_its_index():
    shifted, other = Device(gpu=1, pci=GPU.pci), Device(gpu=2, pci="0000:5d:00")
    found = recent_failures([blame("a", 0, GPU), blame("b", 1, other), blame("c", 2, shifted)], NOW)
    assert {device.pci: device.run_ids for device in found.devices} == {GPU.pci: ["c", "a"], other.pci: ["b"]}


def test_only_recent_earlier_and_separate_failures_are_history():
    others = [blame("old", -31 * 24, GPU), blame("same", -48, GPU), blame("same again", -48, GPU)]
    others += [blame("other", -2, Device(gpu=7)), blame("twin", 0, GPU), blame("later", 5, GPU)]
    found = earlier_failures(blame("this", 0, GPU), others)
    assert [(failure.run_id, failure.devices) for failure in found] == [("other", []), ("same", [GPU])]


def before(*devices):
    return [EarlierFailure(host="gpu5", run_id="earlier1", at=NOW, cause=Cause.GPU_LOST, devices=devices)]


def test_every_fault_that_comes_back_gets_a_test_a_ticket_and_no_quick_release():
    seen = []
    for cause in [*HOST_FAULTS, Cause.WORKER_FAILURE]:
        for job in ({}, {"scheduler": "slurm", "gpu_vendor": "amd"}, {"scheduler": "kubernetes"}):
            for culprit, devices in ((WHOLE, [GPU]), (Culprit(host="gpu5"), [])):
                if cause is Cause.WORKER_FAILURE and devices:
                    continue  # which blames no host
                found = diagnosis(cause, culprit, **job)
                check_filled(found, steps := playbook(found, earlier=before(*devices)))
                titles = "\n".join(step.title for step in steps)
                assert "earlier1" in steps[0].title
                assert titles.count("ticket with the vendor") == 1, cause
                assert any(test in step.command for step in steps for test in ("-r 4", "mem.conf", "mlxlink"))
                assert ("the vendor has repaired" in titles) == bool(job), cause
                assert "Only once it is mended" not in titles
                assert not any("the vendor to" in step.title for step in playbook(found))
                seen += steps
    check_commands(step.command for step in seen)


def test_only_the_host_that_failed_before_is_escalated():
    found = diagnosis(Cause.GPU_LOST, WHOLE, Culprit(host="gpu2", gpu=1), scheduler="slurm")
    [ticket] = [step for step in playbook(found, earlier=before(GPU)) if "ticket" in step.title]
    assert "replace GPU 2 on gpu5." in ticket.title
    assert ticket.command.startswith("ssh -t gpu5 ")
    assert "gpu2" not in ticket.command
