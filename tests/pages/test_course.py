"""The timeline, who waits on whom and the rank map, as data. They must never contradict the verdict."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankscope_bundle.sources import find_sources
from rankscope_diagnose.diagnosis import diagnose
from rankscope_ingest.observe import observe
from rankscope_report.pages.course import gap, named_ranks
from rankscope_schemas.picture.course import stretches
from rankscope_schemas.simulation import Simulation
from rankscope_simulator.simulate import write_evidence
from tests import lines
from tests.labelled import CASES


def members(ranks):
    return [rank for stretch in ranks for rank in range(*stretch)]


def diagnosed(folder, **files):
    for name, parts in files.items():
        (folder / f"{name}.log").write_text("".join(f"{line}\n" for part in parts for line in part))
    diagnosis = diagnose(observe(find_sources([folder])))
    assert not diagnosis.picture.failed
    return diagnosis


def states_of(diagnosis):
    return {state.value: members(ranks) for state, ranks in diagnosis.picture.course.ranks.states.items()}


def check_against_verdict(diagnosis):
    verdict, course = diagnosis.verdict, diagnosis.picture.course
    assert not diagnosis.picture.failed
    culprits = sorted({culprit.rank for culprit in verdict.culprits} - {None})

    states = states_of(diagnosis) if course.ranks else {}
    assert states.get("culprit", []) == culprits
    drawn = [rank for ranks in states.values() for rank in ranks]
    assert len(drawn) == len(set(drawn))
    hosts = {rank: host for host, ranks, _ in (course.ranks.hosts if course.ranks else ()) for rank in members(ranks)}
    assert all(hosts[c.rank] == c.host for c in verdict.culprits if c.host and c.rank is not None)
    if not diagnosis.job.failed:
        assert states.keys() <= {"culprit", "no_error", "no_evidence"}
        assert (course.timeline, course.waits) == ([], None)

    if course.timeline:
        causes = [happening.what for happening in course.timeline if happening.kind == "cause"]
        assert causes == [finding.summary for finding in diagnosis.findings if finding.role == "cause"]
        times = [happening.time for happening in course.timeline if happening.time]
        assert {moment.time for moment in diagnosis.job.timeline} <= set(times)
        assert all((happening.gap_s or 0) >= 0 for happening in course.timeline)

    waits = course.waits
    if verdict.cause == "rank_stalled":
        assert set(culprits) <= {rank for root in waits.roots for rank in members(root.ranks)}
    if waits:
        parties = [*(party for tier in waits.tiers for party in tier), *waits.roots, *waits.others, *waits.sides]
        named = [rank for party in parties for rank in members(party.ranks)]
        assert len(named) == len(set(named))
        assert {rank for party in parties if party.is_culprit for rank in members(party.ranks)} <= set(culprits)
        assert bool(waits.sides) == (verdict.cause == "collective_mismatch")


@pytest.mark.parametrize("topic", sorted({case.topic for case in CASES}))
def test_the_picture_agrees_with_the_verdict(topic, tmp_path):
    for number, case in enumerate(case for case in CASES if case.topic == topic):
        (folder := tmp_path / str(number)).mkdir()
        check_against_verdict(diagnose(observe(find_sources([case.write(folder)]))))


@given(st.sets(st.integers(0, 60)))
def test_stretches_lose_no_rank(ranks):
    assert members(stretches(ranks)) == sorted(ranks)


def test_ranks_and_gaps_are_short_in_words():
    assert named_ranks(stretches(set(range(16_384)) - {13})) == "ranks 0-12 and 14-16383"
    assert named_ranks(stretches(range(5, 16_384, 8))) == "ranks 5-16381 in steps of 8"
    assert named_ranks(stretches(set(range(5, 80, 8)) - {37})) == "ranks 5-29 and 45-77 in steps of 8"
    assert [gap(s) for s in (1, 600, 601, 3605, 90_000)] == ["+1 s", "+10 min", "+10 min 1 s", "+1 h", "+1 d 1 h"]


def test_a_stall_is_not_dated_by_a_bystanders_timeout(tmp_path):
    log = [lines.init("0-3", 4), lines.steps("10:00"), lines.timeout("0,1,3", "10:10:50")]
    timeline = diagnosed(tmp_path, train=log).picture.course.timeline
    assert [(one.kind, one.time and one.time[-8:], one.gap_s) for one in timeline] == [
        ("progress", "10:00:40", None),
        ("cause", None, None),
        ("wait", "10:00:50", 10),
        ("symptom", "10:10:50", 600),
    ]


def test_an_exception_with_no_stamp_gets_no_time(tmp_path):
    log = [lines.steps("10:00"), lines.raises("2", "KeyError: 'x'"), lines.lost_peer("0,1,3")]
    diagnosis = diagnosed(tmp_path, train=log)
    assert [(one.kind, bool(one.time)) for one in diagnosis.picture.course.timeline] == [
        ("progress", True),
        ("cause", False),
        ("symptom", False),
    ]
    assert states_of(diagnosis) == {"culprit": [2], "cut_off": [0, 1, 3]}


def test_ranks_whose_output_is_missing_are_not_silent(tmp_path):
    diagnosis = diagnosed(tmp_path, gpu4=[lines.init("0-3", 8), lines.timeout("0-3", "10:10:50")])
    assert states_of(diagnosis) == {"waiting": [0, 1, 2, 3], "no_evidence": [4, 5, 6, 7]}
    assert diagnosis.picture.course.waits.roots == []


def test_a_rank_that_says_nothing_on_the_blamed_host_is_silent(tmp_path):
    xid = "[Tue Mar  3 10:00:50 2026] NVRM: Xid (PCI:0000:e1:00): 79, GPU has fallen off the bus."
    (tmp_path / "gpu4").mkdir()
    start = [f"{line.partition(' nvmlDev')[0]} - Init COMPLETE" for line in lines.init("0-3", 4)]  # no PCI address
    log = [start, lines.steps("10:00"), lines.timeout("0,1,3", "10:10:50")]
    diagnosis = diagnosed(tmp_path, train=log, **{"gpu4/dmesg": [[xid]]})
    assert diagnosis.picture.course.ranks.blamed_hosts == ["gpu4"]
    assert states_of(diagnosis) == {"silent": [2], "waiting": [0, 1, 3]}


def test_ranks_stopped_before_the_timeout_are_not_silent(tmp_path):
    write_evidence(Simulation(scenario="worker_failure", gpus=32), tmp_path)
    diagnosis = diagnosed(tmp_path)
    check_against_verdict(diagnosis)
    sizes = {state: len(ranks) for state, ranks in states_of(diagnosis).items()}
    assert sizes == {"culprit": 1, "stopped": 7, "waiting": 24}


def test_an_absurd_world_size_is_not_drawn(tmp_path):
    log = [["using world size: 999999, data-parallel-size: 2"], lines.raises("2", "KeyError: 'x'")]
    diagnosis = diagnosed(tmp_path, train=log)
    assert (diagnosis.job.world_size, states_of(diagnosis)) == (999_999, {"culprit": [2]})


def test_a_garbled_size_beside_a_timeout_is_not_counted_up_to(tmp_path):
    diagnosis = diagnosed(tmp_path, train=[lines.init("0-3", 999_999_999), lines.timeout("0,1,3", "10:10:50")])
    assert states_of(diagnosis)["waiting"] == [0, 1, 3]
    assert "no_evidence" not in states_of(diagnosis)


def test_a_kernel_log_in_another_zone_gets_no_gap(tmp_path):
    xid = "[Tue Mar  3 15:00:50 2026] NVRM: Xid (PCI:0000:4c:00): 79, pid=7102, GPU has fallen off the bus."
    (tmp_path / "gpu4").mkdir()
    log = [lines.init("0-3", 4), lines.steps("10:00"), lines.timeout("0,1,3", "10:10:50")]
    _, cause, wait, _ = diagnosed(tmp_path, train=log, **{"gpu4/dmesg": [[xid]]}).picture.course.timeline
    assert (cause.kind, cause.time[-8:], cause.is_on_other_clock, cause.gap_s) == ("cause", "15:00:50", True, None)
    assert wait.gap_s == 10
