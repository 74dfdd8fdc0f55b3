"""What the scanner leaves out for speed must make no difference."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankscope_ingest.line import Block
from rankscope_ingest.prefixes import may_be_tangled, untangle
from rankscope_schemas.facts.job import Error, Member
from tests.reading import facts


def joins(rank, ending, host="gpu4"):
    return f"{host}:7{rank}:93 [{rank}] NCCL INFO comm 0x55d0 rank {rank} nranks 32 cudaDev {rank} busId 61000 - Init {ending}\n"


BANNER = "gpu4:73:93 [3] NCCL INFO cudaDriverVersion 12080\n"
MANY = "".join(joins(rank, "START") for rank in range(10))


def test_a_join_that_is_printed_as_it_starts_and_as_it_ends_is_stated_once():
    [member] = facts(BANNER + joins(3, "START") + joins(3, "COMPLETE"), Member)
    assert (member.rank, member.count, member.at.line) == (3, 1, 2)


def test_an_end_counts_where_its_start_is_missing():
    members = facts(joins(3, "START") + joins(4, "COMPLETE") + joins(3, "COMPLETE", host="gpu5"), Member)
    assert [(member.origin.host, member.rank) for member in members] == [("gpu4", 3), ("gpu4", 4), ("gpu5", 3)]


@pytest.mark.parametrize(("attempt", "last_line"), [(["COMPLETE"], 3), (["START", "COMPLETE"], 4)])
def test_a_restarted_container_that_prints_the_same_join_is_seen_to_join_again(attempt, last_line):
    [member] = facts(BANNER + "".join(joins(3, ending) for ending in attempt) * 2, Member)
    assert (member.count, member.end.line) == (2, last_line)


def test_one_secret_among_many_plain_lines_is_masked():
    [error] = facts(MANY + "RuntimeError: CUDA error: unspecified launch failure, HF_TOKEN=abc123def\n", Error)
    assert error.at.text.endswith("HF_TOKEN=<masked>")


def test_one_torn_line_among_many_whole_ones_is_untangled():
    members = facts(MANY + joins(11, "START").replace("\n", " ") + joins(12, "START"), Member)
    assert [member.rank for member in members][-2:] == [11, 12]


@given(st.lists(st.sampled_from(["[rank3]: ", "gpu4:71:93 [3]", " NCCL ", "NCCL ", "INFO", " ", "[default0]:"])))
def test_a_line_that_cannot_be_tangled_is_left_whole(pieces):
    line = "".join(pieces)
    assert may_be_tangled(f"before\n{line}\nafter".encode()) or list(untangle(line)) == [line]


@given(st.lists(st.integers(0, 3000)))
def test_lines_are_numbered_alike_over_any_gap(offsets):
    data = b"a line\n\nand a longer one\n" * 120
    block = Block("file", 5, data)
    assert [block.number_at(offset) for offset in offsets] == [5 + data[:offset].count(b"\n") for offset in offsets]
