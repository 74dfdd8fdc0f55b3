"""The speed and topology panels, as data. They show what was measured, and never contradict the verdict."""

import pytest

from rankscope_bundle.sources import find_sources
from rankscope_catalog.blamed import HOST_FAULTS
from rankscope_diagnose.diagnosis import diagnose
from rankscope_ingest.observe import observe
from rankscope_report.pages import speed, topology
from rankscope_schemas.facts.job import Ring
from rankscope_schemas.report import Advice, Report
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.simulate import write_evidence
from tests import lines, speed_lines
from tests.labelled import CASES
from tests.reading import facts

NCCL = "gpu0:7100:7190 [0] NCCL INFO "


def diagnosed(folder, **files):
    for name, parts in files.items():
        (folder / f"{name}.log").write_text("".join(f"{line}\n" for part in parts for line in part))
    return diagnose(observe(find_sources([folder])))


def simulated(folder, scenario, **request):
    write_evidence(Simulation(scenario=scenario, **request), folder)
    return diagnosed(folder)


def not_shown(diagnosis):
    report, picture = Report.of(diagnosis, Advice()), diagnosis.picture
    return dict(speed.panels(report, picture.speed).unmeasured + topology.panels(report, picture.topology).unmeasured)


def check_against_verdict(diagnosis):
    verdict, nodes, ranks = diagnosis.verdict, diagnosis.picture.topology.nodes, diagnosis.picture.speed.ranks
    degraded = {node.name for node in nodes if node.state == "degraded"}
    causes = {found.cause for found in diagnosis.findings if found.role in ("cause", "contributing")}
    if verdict.cause in HOST_FAULTS:
        assert degraded
        assert degraded >= {culprit.host for culprit in verdict.culprits[:4]} - {None}
    elif causes.isdisjoint({*HOST_FAULTS, "p2p_blocked", "worker_failure"}):
        assert not degraded
    for node in nodes:
        assert node.state == "degraded" or not any(device.is_faulty for device in (*node.gpus, *node.nics))
    for marked in (one for one in (ranks.listed if ranks else ()) if one.is_culprit):
        assert any(culprit.rank == marked.rank or culprit.host == marked.host for culprit in verdict.culprits)
    assert not (not_shown(diagnosis) and diagnosis.job.failed)


def test_no_panel_contradicts_the_verdict_of_a_labelled_case(tmp_path):
    for number, case in enumerate(CASES[::8]):
        case.write(tmp_path / str(number))
        check_against_verdict(diagnosed(tmp_path / str(number)))


@pytest.mark.parametrize(
    ("scenario", "states"),
    [
        ("gpu_lost", {"degraded": 1, "healthy": 1}),
        ("straggler", {"suspected": 1, "healthy": 1}),
        ("network_saturation", {"high_load": 2}),
        ("rank_stalled", {"healthy": 2}),
    ],
)
def test_a_node_is_degraded_only_for_its_hardware(tmp_path, scenario, states):
    diagnosis = simulated(tmp_path, scenario, gpus=4, nodes=2)

    check_against_verdict(diagnosis)
    assert diagnosis.picture.topology.states == states
    assert [seat.onward for seat in diagnosis.picture.topology.collective.ring] == ["NVLink", "InfiniBand"] * 2


def test_of_many_nodes_those_that_differ_are_shown_and_the_rest_counted(tmp_path):
    diagnosis = simulated(tmp_path, "gpu_throttled", gpus=8, nodes=8)
    panels = topology.panels(Report.of(diagnosis, Advice()), diagnosis.picture.topology)

    assert [state for _, _, state in panels.tiles] == ["degraded", "healthy"]
    assert [gpu.is_faulty for gpu in panels.tiles[0][0].gpus] == [True]
    assert panels.rest == "6 healthy"


def test_a_long_run_keeps_its_one_spike_at_its_step(tmp_path):
    log = [speed_lines.paced("3456x1.5", "1x30", "2000x1.5"), ["saved checkpoint to /ckpt/step_5000"]]
    steps = diagnosed(tmp_path, train=log).picture.speed.steps

    assert len(steps.places) <= 600
    assert [point for point in zip(steps.places, steps.seconds, strict=True) if point[1] != 1.5] == [(3457, 30)]
    assert (steps.median_s, steps.checkpoints, steps.sampled) == (1.5, [5000], True)


def test_steps_that_are_counted_anew_keep_their_order_and_claim_no_number(tmp_path):
    steps = diagnosed(tmp_path, train=[speed_lines.paced("4x1.0"), speed_lines.paced("4x2.0")]).picture.speed.steps

    assert (steps.numbered, steps.seconds) == (False, [1] * 4 + [2] * 4)


def test_thousands_of_ranks_are_banded_and_the_slow_one_is_listed_first(tmp_path):
    times = [300 if rank == 1234 else 200 for rank in range(2000)]
    ranks = diagnosed(tmp_path, train=[speed_lines.rank_timers(*times)]).picture.speed.ranks

    assert (ranks.measured, len(ranks.bands)) == (2000, 125)
    assert [band.slowest.rank for band in ranks.bands if band.has_culprit] == [1234]
    assert (ranks.listed[0].rank, ranks.listed[0].ratio, ranks.listed[0].is_culprit) == (1234, 1.5, True)


def test_a_run_with_only_step_lines_says_what_to_collect(tmp_path):
    diagnosis = diagnosed(tmp_path, train=[speed_lines.paced("8x1.5")])

    assert list(not_shown(diagnosis)) == ["Step breakdown", "Rank skew", "Nodes", "A collective's transfers"]


@pytest.mark.parametrize(
    ("line", "rings"),
    [
        ("Channel 00/08 :    0   3   2   1", [(0, 3, 2, 1)]),
        ("Channel 00/02 :   0   1   2  1...", [(0, 1, 2)]),
        ("Channel 01/08 :    0   1   2   3", []),
        ("Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM", []),
    ],
)
def test_the_first_ring_is_read_up_to_where_it_is_cut(line, rings):
    assert [ring.ranks for ring in facts(f"{NCCL}{line}\n", Ring)] == rings


@pytest.mark.parametrize(("order", "drawn"), [("0 3 1 2", [0, 3, 1, 2]), ("0 1", []), ("0 1 1 2", [])])
def test_only_the_ring_of_the_timed_group_is_drawn(tmp_path, order, drawn):
    timed = speed_lines.inspector("a1", *(f"{rank}=900" for rank in range(4)))
    log = [lines.init("0-3", "4"), [f"{NCCL}Channel 00/02 : {order}"]]
    diagnosis = diagnosed(tmp_path, train=log, inspector=[timed])

    assert [seat.rank for seat in diagnosis.picture.topology.collective.ring] == drawn


def test_a_collective_that_ran_on_a_tree_is_not_drawn_as_a_ring(tmp_path):
    diagnosis = simulated(tmp_path, "healthy", gpus=4, nodes=2, set={"nccl_algo": "tree"})

    assert diagnosis.picture.topology.collective.ring == []
    assert "ran on a tree" in not_shown(diagnosis)["A collective's transfers"]
