"""Who is blamed, on made-up times."""

import asyncio
import random
from collections import Counter

import pytest

from rankscope_tools.probe import schedule
from rankscope_tools.probe.meter import PROBER
from rankscope_tools.probe.nodes import Node
from rankscope_tools.probe.protocol import Distance, Timing, Trial
from rankscope_tools.probe.run import probe_with
from rankscope_tools.probe.sheet import probe_sheet
from tests.tools.probe.probes import faults

both_modes = pytest.mark.parametrize("pairwise", [False, True], ids=["direct", "pairwise"])


def probe(size, time_of, *, pairwise=False, prober_on=None, drilled=None):
    """`time_of(ends, visit)` gives milliseconds, or None for no answer. Nodes are numbers, and the prober is None."""
    visits = Counter()

    class Meter:
        async def first(self, path, distance=None):
            visits[path] += 1
            ends = {None if end == PROBER else int(end) for end in path}
            if ends == {None, prober_on}:
                return Timing(times_s=(0.0005,) * 5, distance=Distance.SAME_ADDRESS)
            times = [time_of(ends, visits[path]) for _ in range(5)]
            return Timing(problem="no answer") if None in times else Timing(times_s=[ms / 1000 for ms in times])

        again = first

    nodes = [Node(str(number), "192.0.2.1", 1) for number in range(size)]
    trial = Trial.from_options("1MiB", 5, 10)
    return asyncio.run(probe_with(Meter(), nodes, trial, pairwise=pairwise, drilled=drilled))


def found(*arguments, **options):
    return faults(probe(*arguments, **options).model_dump())


def slow(*nodes):
    return lambda ends, _: 40 if ends & set(nodes) else 2


@both_modes
@pytest.mark.parametrize(
    ("size", "count"), [(2, 1), (3, 1), (3, 2), (4, 2), (8, 7), (40, 1), (40, 20), (40, 38), (40, 39)]
)
def test_slow_nodes_are_found_however_many(size, count, pairwise):
    chosen = random.Random(size).sample(range(size), count)
    assert found(size, slow(*chosen), pairwise=pairwise) == {str(node): "straggler" for node in chosen}


def test_an_outlier_is_found_below_twice_the_fastest():
    assert found(20, lambda ends, _: 34 if 7 in ends else 20) == {"7": "straggler"}


@both_modes
@pytest.mark.parametrize(
    "time_of",
    [
        pytest.param(lambda ends, _: 0.9 if 1 in ends else 0.03, id="thirty times, in microseconds"),
        pytest.param(lambda ends, _: 110 if 1 in ends else 100, id="a high score and a low ratio"),
        pytest.param(lambda ends, visit: 90 if 1 in ends and visit < 4 else 2, id="a spell that passes"),
        pytest.param(lambda ends, visit: 90 if 1 in ends or visit > 1 else 2, id="the reference is as slow beside it"),
        pytest.param(lambda ends, _: 80, id="all alike"),
    ],
)
def test_noise_is_no_fault(time_of, pairwise):
    assert found(5, time_of, pairwise=pairwise) == {}


def test_a_thousand_nodes_with_long_stray_delays_raise_no_alarm():
    dice = random.Random(0)
    assert found(1000, lambda *_: 2 + (dice.expovariate(1 / 20) if dice.random() < 0.3 else 0)) == {}


def test_a_suspect_whose_reference_dies_is_neither_blamed_nor_cleared():
    result = probe(2, lambda ends, visit: 40 if 1 in ends else 2 if visit == 1 else None)
    assert (result.nodes[1].status, result.nodes[1].compared) == ("ok", False)


@pytest.mark.parametrize("size", [2, 3, 4, 40])
@pytest.mark.parametrize(("milliseconds", "status"), [(40, "slow"), (None, "unreachable")])
def test_a_bad_link_blames_neither_end(size, milliseconds, status):
    result = probe(size, lambda ends, _: milliseconds if ends == {0, 1} else 2, pairwise=True)
    assert faults(result.model_dump()) == {"0-1": status}
    assert any("cannot tell" in note for note in result.notes) == (size == 2)


def test_a_slow_uplink_between_racks_blames_no_node():
    result = probe(
        16, lambda ends, _: 40 if None not in ends and len({end // 8 for end in ends}) > 1 else 2, pairwise=True
    )
    assert {node.status for node in result.nodes} == {"ok"}
    assert result.links


def test_where_every_link_is_slow_no_node_is_blamed():
    assert set(found(4, lambda ends, _: 2 if None in ends else 40, pairwise=True).values()) == {"slow"}


def test_a_node_that_only_the_prober_reaches_is_not_tried_by_everyone():
    tried = []
    result = probe(64, lambda ends, _: tried.append(ends) if 5 in ends and None not in ends else 2, pairwise=True)
    assert faults(result.model_dump()) == {"5": "unreachable"}
    assert len({frozenset(ends) for ends in tried}) <= 5


def test_peers_overrule_a_slow_path_from_the_prober():
    assert found(4, lambda ends, _: 40 if ends == {None, 2} else 2, pairwise=True) == {}


@both_modes
@pytest.mark.parametrize("size", [2, 3])
def test_loopback_is_no_yardstick_for_gigabit_ethernet(size, pairwise):
    assert found(size, lambda *_: 10, prober_on=0, pairwise=pairwise) == {}


@both_modes
def test_from_one_of_two_nodes_only_the_link_can_be_named(pairwise):
    result = probe(2, lambda *_: 100, prober_on=0, pairwise=pairwise)
    assert faults(result.model_dump()) == {"0-1": "slow"}
    assert "cannot tell" in result.notes[0]
    assert not any(node.compared for node in result.nodes)


def test_the_probers_own_slow_node_is_found_by_its_peers():
    assert found(3, lambda ends, _: 40 if ends & {None, 0} else 2, prober_on=0, pairwise=True) == {"0": "straggler"}


def test_a_drill_is_no_yardstick():
    result = probe(2, slow(0, 1), drilled="0")
    assert not result.nodes[1].compared


def test_one_node_is_only_reachable():
    result = probe(1, slow(0))
    assert (result.is_clean, result.nodes[0].compared, probe_sheet(result).headline) == (True, False, "Reachable")


def test_the_text_for_a_thousand_nodes_fits_a_screen():
    text = probe_sheet(probe(1000, slow(777))).as_text()
    assert text.startswith("Straggler: 777\n")
    assert len(text.splitlines()) < 24


@pytest.mark.parametrize(("size", "tests"), [(2, 1), (8, 28), (9, 27), (16, 56), (1000, 9000)])
def test_the_schedule_grows_gently_and_never_books_a_node_twice(size, tests):
    pairs = schedule.pairs([str(number) for number in range(size)])
    rounds = schedule.rounds(pairs)
    assert len(set(map(frozenset, pairs))) == sum(map(len, rounds)) == tests
    assert all(len({end for pair in pairs for end in pair}) == 2 * len(pairs) for pairs in rounds)
    assert len(rounds) <= 4 * size.bit_length()
