"""Which collective a run of nccl-tests timed. Only new versions say, but the rows often leave no choice."""

from typing import NamedTuple

from rankscope_catalog.collectives import bus_factor
from rankscope_schemas.facts.speed import Operation


class Traits(NamedTuple):
    """What one row shows of its collective. None is for what its columns do not show."""

    algbw_gbytes_s: float
    busbw_gbytes_s: float
    reduces: bool | None  # it has a `redop` other than "none"; None with no such column
    rooted: bool | None
    checks_in_place: bool | None  # None where checks are off


class _Collective(NamedTuple):
    operation: Operation
    reduces: bool = False
    rooted: bool = False
    checks_in_place: bool = True


# By the name of the program. sendrecv reduces nothing, yet prints "sum".
_COLLECTIVES = {
    "all_reduce": _Collective("all_reduce", reduces=True),
    "all_gather": _Collective("all_gather"),
    "reduce_scatter": _Collective("reduce_scatter", reduces=True),
    "alltoall": _Collective("all_to_all", checks_in_place=False),
    "broadcast": _Collective("broadcast", rooted=True),
    "reduce": _Collective("reduce", reduces=True, rooted=True),
    "scatter": _Collective("scatter", rooted=True),
    "gather": _Collective("gather", rooted=True),
    "sendrecv": _Collective("send_recv", reduces=True, checks_in_place=False),
}
# Bandwidths are printed to 0.01, or large ones to four or five digits.
_ROUNDING_GBYTES_S, _ROUNDING_SHARE = 0.015, 0.001


def named(program: str) -> Operation | None:
    """Of `all_reduce_perf`, `./build/all_reduce_perf_mpi` or `alltoallv_perf`."""
    name = program.rpartition("/")[2].partition("_perf")[0].replace("alltoallv", "alltoall")
    collective = _COLLECTIVES.get(name)
    return collective.operation if collective else None


def inferred(row: Traits, ranks: int) -> Operation | None:
    error_gbytes_s = _ROUNDING_GBYTES_S + _ROUNDING_SHARE * row.busbw_gbytes_s
    if ranks < 2:  # the list of ranks is missing; no other collective's factor is above 1
        return "all_reduce" if row.busbw_gbytes_s > row.algbw_gbytes_s + error_gbytes_s else None
    fitting = [
        collective.operation
        for collective in _COLLECTIVES.values()
        if abs(row.algbw_gbytes_s * bus_factor(collective.operation, ranks) - row.busbw_gbytes_s) <= error_gbytes_s
        and _has_columns(collective, row)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _has_columns(collective: _Collective, row: Traits) -> bool:
    """In old versions each program has only the columns that it needs: alltoall has a `redop`, and sendrecv none."""
    reduces = collective.reduces
    if row.reduces is None:
        fits = collective.operation == "send_recv" or not (reduces or collective.operation == "all_to_all")
    else:
        fits = row.reduces == reduces and not (collective.operation == "send_recv" and row.rooted is None)
    return fits and bool(row.rooted) == collective.rooted and row.checks_in_place in (None, collective.checks_in_place)
