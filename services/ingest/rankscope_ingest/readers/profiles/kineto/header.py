"""What a trace says of its process, outside the events."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rankscope_bundle.secrets import mask
from rankscope_bundle.text import storable
from rankscope_schemas.facts.speed import ProcessGroup

_LONGEST_NAME = 255


@dataclass(frozen=True, slots=True)
class Header:
    rank: int | None
    world_size: int | None
    host: str | None
    base_time_s: float | None
    groups: tuple[ProcessGroup, ...]
    group_sizes: dict[str, int]


def read_header(outside: bytes) -> Header:
    """Each key is decoded alone, since Kineto copies a user's metadata in unchecked."""
    text = outside.decode(errors="replace")
    distributed = _value(text, "distributedInfo", dict) or {}
    configs = distributed.get("pg_config")
    configs = list(configs.values()) if isinstance(configs, dict) else configs
    configs = [config for config in configs if isinstance(config, dict)] if isinstance(configs, list) else []
    rank, world_size = _count(distributed.get("rank")), _count(distributed.get("world_size")) or None
    groups = [_group(config) for config in configs]
    base_ns = _count(_value(text, "baseTimeNanoseconds", int))
    return Header(
        rank=rank,
        world_size=world_size,
        host=plain_name(_value(text, "host_name", str) or "") or None,
        base_time_s=None if base_ns is None else base_ns / 1e9,
        groups=tuple(group for group in groups if rank is None or not group.ranks or rank in group.ranks),
        group_sizes={
            group.name: size
            for group, config in zip(groups, configs, strict=True)
            if (size := _count(config.get("pg_size")) or len(group.ranks))
        },
    )


def plain_name(value: object) -> str:
    return mask(storable(str(value)))[:_LONGEST_NAME]


def _value(text: str, key: str, kind: type) -> Any:
    if found := re.search(rf'"{key}"\s*:\s*', text):
        with suppress(ValueError, RecursionError):
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, found.end())
            return value if isinstance(value, kind) else None
    return None


def _count(value: object) -> int | None:
    """Also 3.0 and "3", as metadata that a user's own code wrote may have it."""
    found = re.fullmatch(r"([0-9]{1,19})(?:\.0)?", str(value))
    return int(found[1]) if found and int(found[1]) < 2**63 else None


def _group(config: dict[str, Any]) -> ProcessGroup:
    ranks = config.get("ranks")
    if isinstance(ranks, str):  # an on-demand trace; a long list is shortened to "[0, 1, ..., 127]"
        ranks = _value(f'"ranks":{ranks}', "ranks", list)
    if not isinstance(ranks, list) or not all(isinstance(rank, int) and 0 <= rank < 2**31 for rank in ranks):
        ranks = []
    name = config.get("pg_name", config.get("pg_id", ""))
    return ProcessGroup(plain_name(name), plain_name(config.get("pg_desc", "")), tuple(ranks))
