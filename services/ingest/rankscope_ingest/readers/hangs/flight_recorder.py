"""PyTorch's flight recorder: one dump for each rank, as a pickle or as JSON, from NCCL or gloo."""

import gc
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import IO, Any, TypeVar

from rankscope_bundle.errors import InputError
from rankscope_bundle.plain_pickle import load_plain
from rankscope_bundle.secrets import mask
from rankscope_bundle.text import storable
from rankscope_ingest.readers.hangs.documents import json_documents, json_head, read_whole
from rankscope_ingest.readers.hangs.frames import frame_at
from rankscope_schemas.facts.base import Origin, Place
from rankscope_schemas.facts.hangs import Call, FlightRecord, GroupRecord, Members, Work

Entry = dict[str, Any]
T = TypeVar("T")

_PICKLE = re.compile(rb"\x80[\x02-\x05](?:\x95.{8})?\}", re.DOTALL)
# {"comm_lib_version":"","entries":[{"collective_seq_id":1,
_JSON = re.compile(r'\{\s*"(?:comm_lib_version|entries|nccl_comm_state|nccl_version|pg_config|pg_status|version)"')
# Some versions begin with the entries, and an entry with its frames.
_OWN_KEYS = re.compile(
    r"pg_config|pg_status|collective_seq_id|profiling_name|entries.{1,40}frames.{1,40}name", re.DOTALL
)
# comm_lib_trace_rank_3      rank_3_trace      rank3/dump.json      _dump_3.pkl
_RANK_IN_NAME = (
    re.compile(r"(?i)(?<!local_)rank[_.-]?(\d{1,7})(?!\d)[^/]*$"),
    re.compile(r"(?i)(?<!local_)rank[_.-]?(\d{1,7})/[^/]*$"),
    re.compile(r"(?<!\d)(\d{1,7})(?:\.[A-Za-z]\w*)*$"),
)
# nccl:send 0->1      nccl:recv 2<-1
_PEER = re.compile(r"(?:->|<-)(\d{1,7})$")

# Peers get past a mismatch by a few collectives at most, and a skipped one shows within a few more.
_TAIL_BEFORE, _TAIL_AFTER = 8, 4
# These bound the work on a hostile file. No real tensor has more dimensions.
_MOST_DIMENSIONS, _MOST_FRAMES, _MOST_GROUPS, _LONGEST_NAME = 16, 100, 1024, 200


class FlightRecorder:
    format = "flight-recorder"

    def recognises(self, name: str, head: bytes) -> bool:
        if _PICKLE.match(head):
            return bool(_OWN_KEYS.search(head[:1024].decode("latin-1")))
        text = json_head(head[:1024])
        return bool(_JSON.match(text) and _OWN_KEYS.search(text))

    def read(self, name: str, stream: IO[bytes]) -> list[FlightRecord]:
        rank = next((int(found[1]) for pattern in _RANK_IN_NAME if (found := pattern.search(name))), None)
        data = read_whole(stream)
        with _collector_off():
            try:
                record = _summarise(name, rank, load_plain(data) if _PICKLE.match(data) else next(json_documents(data)))
            except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
                raise InputError(f"the dump is not laid out as PyTorch writes it ({mask(repr(error)):.100})") from error
        if rank is None or rank >= (record.world_size or rank + 1):
            raise InputError("only a dump's name says which rank wrote it: end this one with its rank, as in trace_3")
        return [record]


@contextmanager
def _collector_off() -> Iterator[None]:
    """A dump is tens of thousands of containers with no cycle, and the collector would scan them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _summarise(name: str, rank: int | None, dump: dict[str, Any]) -> FlightRecord:
    entries: list[Entry] = dump.get("entries") or []
    by_group: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_group[entry.get("pg_id")].append(entry)
    if len(by_group) > _MOST_GROUPS:
        raise ValueError("too many groups")
    is_nccl = not entries or _text(entries[-1].get("profiling_name", "nccl")).startswith("nccl")
    sees_completion = is_nccl or any(entry.get("state") == "completed" for entry in entries)

    configs = dump.get("pg_config") or {}
    if set(configs) == {""} and {_group_of(its[0])[0] for its in by_group.values()} <= {"0"}:
        configs = {"0": configs[""]}  # gloo describes one nameless group, which is the world only if it has no other
    groups: list[GroupRecord] = []
    unfinished: list[Work] = []
    for its_entries in by_group.values():
        pending = _unfinished(its_entries) if sees_completion else [e for e in its_entries if not e.get("retired")]
        groups.append(_group_record(its_entries, pending, configs))
        unfinished += (replace(_work(entry), group=groups[-1].name) for entry in pending[:1])
    oldest = min(unfinished, key=lambda work: work.order, default=None)
    world = _members(configs.get("0", {}))
    last = oldest or max((group.latest for group in groups), key=lambda work: work.order, default=None)
    text = "no entries"
    if last:
        text = f"{'oldest unfinished' if oldest else 'last'} entry: {last.call.operation} {last.sequence}"
        text += f" of group {last.group}" + (f", called at {last.call.frame}" if last.call.frame else "")
    counters = (dump.get("pg_status") or {}).items()
    return FlightRecord(
        at=Place(name, None, f"rank {rank}, {text}"),
        origin=Origin(rank=rank),
        world_size=world[0][1] if len(world) == 1 and world[0][::2] == (0, 1) else None,
        groups=tuple(groups),
        counters=tuple(sorted((int(key), int(status["last_completed_collective"])) for key, status in counters)),
        oldest_unfinished=oldest,
        sees_completion=sees_completion,
    )


def _unfinished(entries: list[Entry]) -> list[Entry]:
    """The parts of a coalesced call stay `scheduled` for good, so completed work vouches for what came before it."""
    pending, completed_transfers = [], set()
    for entry in reversed(entries):
        name = entry.get("profiling_name", "")
        if entry.get("state") != "completed":
            if name not in completed_transfers:
                pending.append(entry)
        elif _PEER.search(_text(name)):
            completed_transfers.add(name)  # each pair of ranks has a stream of its own
        else:
            break
    return pending[::-1]


def _group_record(entries: list[Entry], pending: list[Entry], configs: dict[str, Any]) -> GroupRecord:
    name, description = _group_of(entries[-1])
    issued = _sequence(entries[-1])
    completed = next((_sequence(entry) - 1 for entry in pending if not _is_transfer(entry)), issued)
    tail: dict[int, Entry] = {}  # the last entry under a number stands for a coalesced call
    for entry in reversed(entries):
        if (sequence := _sequence(entry)) <= completed - _TAIL_BEFORE:
            break
        if sequence <= completed + _TAIL_AFTER and not _is_transfer(entry):
            tail.setdefault(sequence, entry)
    return GroupRecord(
        name=name,
        description=description,
        local_id=_optional(int, entries[-1].get("pg_id")),
        members=_members(configs.get(name, {})),
        issued=issued,
        completed=completed,
        latest=_work(entries[-1]),
        tail=tuple((sequence, _call(tail[sequence])) for sequence in sorted(tail)),
    )


def _work(entry: Entry) -> Work:
    peer = _PEER.search(_text(entry.get("profiling_name", "")))
    return Work(
        group=_group_of(entry)[0],
        sequence=_sequence(entry),
        call=_call(entry),
        order=int(entry.get("record_id", 0)),
        peer=int(peer[1]) if peer else None,
        started=entry.get("state") == "started",
        created_s=int(entry.get("time_created_ns") or 0) / 1e9 or None,
        timeout_s=int(entry.get("timeout_ms") or 0) / 1e3 or None,
    )


def _call(entry: Entry) -> Call:
    sizes, dtypes = entry.get("input_sizes") or [], entry.get("input_dtypes") or []
    return _shared_call(
        _text(entry.get("profiling_name", "")).rpartition(":")[2].partition(" ")[0].strip("_") or "collective",
        prod(int(size) for size in sizes[0][:_MOST_DIMENSIONS]) if len(sizes) == 1 else None,
        _text(dtypes[0]) if dtypes else None,
        _own_frame(entry.get("frames", ())[:_MOST_FRAMES]),
    )


_shared_call = lru_cache(maxsize=4096)(Call)


def _own_frame(frames: list[dict[str, Any]]) -> str | None:
    for frame in frames:
        if told := _told_if_own(frame["filename"], _optional(int, frame.get("line")), frame["name"]):
            return told
    return None


@lru_cache(maxsize=4096)
def _told_if_own(path: str, line: int | None, function: str) -> str | None:
    frame = frame_at(_text(path, None), line, _text(function))
    return str(frame) if frame.own else None


def _is_transfer(entry: Entry) -> bool:
    return bool(entry.get("is_p2p") or _PEER.search(_text(entry.get("profiling_name", ""))))


def _sequence(entry: Entry) -> int:
    return int(entry["collective_seq_id"] if "collective_seq_id" in entry else entry["seq_id"])


def _group_of(entry: Entry) -> tuple[str, str]:
    name, description = entry.get("process_group") or (str(int(entry["pg_id"])), "")
    return _text(name), _text(description)


def _members(config: dict[str, Any]) -> Members:
    ranks = config.get("ranks", "[]")
    return _stretches(ranks if isinstance(ranks, str) else str([int(rank) for rank in ranks]))


@lru_cache(maxsize=256)
def _stretches(ranks: str) -> Members:
    stretches: list[list[int]] = []  # first, last, step
    for rank in map(int, json.loads(ranks)):
        stretch = stretches[-1] if stretches else None
        if stretch and rank > stretch[1] and (stretch[0] == stretch[1] or rank - stretch[1] == stretch[2]):
            stretch[1:] = rank, rank - stretch[1]
        else:
            stretches.append([rank, rank, 1])
    return tuple((first, last + 1, step) for first, last, step in stretches)


def _text(value: object, longest: int | None = _LONGEST_NAME) -> str:
    if not isinstance(value, str):
        raise TypeError("a name is not a string")
    return _quotable(value, longest)


@lru_cache(maxsize=4096)
def _quotable(name: str, longest: int | None) -> str:
    return mask(storable(name))[:longest]


def _optional(kind: type[T], value: object) -> T | None:
    return value if isinstance(value, kind) else None
