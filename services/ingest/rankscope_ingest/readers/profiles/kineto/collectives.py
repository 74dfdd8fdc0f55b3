"""The timed collectives of a trace, each with what its own event and the calls behind it say."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rankscope_ingest.readers.profiles.kineto.calls import Call
from rankscope_ingest.readers.profiles.kineto.header import Header, plain_name
from rankscope_ingest.readers.profiles.kineto.kinds import Kind
from rankscope_ingest.readers.profiles.kineto.timeline import UNKNOWN, Timeline
from rankscope_ingest.readers.profiles.operations import operation_named
from rankscope_ingest.readers.profiles.tally import Group, Tally, size_class
from rankscope_schemas.facts.base import Origin, Place
from rankscope_schemas.facts.speed import Collectives, Operation

# c10d::allreduce_ holds record_param_comms, which holds nccl:all_reduce, which holds the launch.
_DEEPEST_CALL = 4


def collectives_in(timeline: Timeline, header: Header, origin: Origin, at: Place) -> Iterator[Collectives]:
    tallies: dict[tuple[Operation, str | None, int | None, int | None], Tally] = defaultdict(Tally)
    only_group = header.groups[0].name if len(header.groups) == 1 else None
    on_tree = set()
    for call, seconds in _timed_calls(timeline):
        if call.operation and seconds > 0:
            group = call.group or only_group
            ranks = call.ranks or header.group_sizes.get(group or "")
            size_bytes = _size_bytes(call, ranks)
            key = call.operation, group, ranks, size_class(size_bytes)
            tallies[key].add(seconds, size_bytes)
            if call.on_tree:
                on_tree.add(key)
    members = {group.name: group.ranks for group in header.groups}
    for (operation, group, ranks, size), tally in tallies.items():
        name = plain_name(group) if group else None
        its_members = members.get(name or "", ())
        rank = its_members.index(header.rank) if header.rank in its_members else None
        text = f"{at.text}: {tally.count} x {operation}, {tally.total_s * 1e3:.1f} ms in all"
        fact = tally.fact(operation, Group(name, rank, ranks), origin, replace(at, text=text))
        yield replace(fact, on_tree=(operation, group, ranks, size) in on_tree)


def _size_bytes(call: Call, ranks: int | None) -> int | None:
    if call.whole_bytes or not call.input_bytes:
        return call.whole_bytes
    if call.operation in ("all_gather", "gather"):
        return call.input_bytes * ranks if ranks else None
    # Of a scatter, only the root has the whole, and a barrier's tensor is a dummy.
    return None if call.operation in ("scatter", "barrier") else call.input_bytes


def _timed_calls(timeline: Timeline) -> Iterator[tuple[Call, float]]:
    starts, ends = timeline.spans.starts, timeline.spans.ends
    launches = timeline.of(Kind.LAUNCH) & np.isin(
        timeline.numbers, timeline.numbers[timeline.of(Kind.COLLECTIVE_KERNEL)]
    )
    launch_of = {int(timeline.numbers[row]): row for row in np.flatnonzero(launches).tolist()}
    launch_of.pop(UNKNOWN, None)
    callers: dict[int, list[int]] = defaultdict(list)
    for row in _by_start(timeline, Kind.CALL):
        callers[timeline.threads[row]].append(row)
    for row in _by_start(timeline, Kind.COLLECTIVE_KERNEL, Kind.HOST_COLLECTIVE):
        call = timeline.calls[row]
        if None in (call.operation, call.whole_bytes) and (launch := launch_of.get(timeline.numbers[row])) is not None:
            on_thread = callers[timeline.threads[launch]]
            after = bisect_right(on_thread, starts[launch], key=starts.__getitem__)
            for caller in reversed(on_thread[max(after - _DEEPEST_CALL, 0) : after]):
                if ends[caller] >= starts[launch]:
                    call = call.filled_from(timeline.calls[caller])
        # A kernel's name comes last: one kernel of NCCL's, named for send and receive, can run any operation.
        if not call.operation:
            call = call._replace(operation=operation_named(timeline.kernel_names.get(row, "")))
        if "_TREE_" in timeline.kernel_names.get(row, ""):
            call = call._replace(on_tree=True)
        yield call, round(float(ends[row] - starts[row]) / 1e6, 9)


def _by_start(timeline: Timeline, *kinds: Kind) -> list[int]:
    rows = np.flatnonzero(timeline.of(*kinds))
    ordered: list[int] = rows[np.argsort(timeline.spans.starts[rows], kind="stable")].tolist()
    return ordered
