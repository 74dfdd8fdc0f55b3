"""How much of a collective's buffer crosses each link."""

from rankscope_schemas.facts.speed import Operation

_SHARED_OUT: tuple[Operation, ...] = ("all_gather", "reduce_scatter", "all_to_all", "scatter", "gather")


def bus_factor(operation: Operation, ranks: int) -> float:
    """Bus bandwidth over algorithm bandwidth, as nccl-tests have it."""
    if operation == "all_reduce":
        return 2 * (ranks - 1) / ranks
    return (ranks - 1) / ranks if operation in _SHARED_OUT else 1
