"""The last net for secrets. A `Line` is masked as it is made, but a reader of blocks or of whole files gets none."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import msgspec

from rankscope_bundle.secrets import mask, may_hold_secrets
from rankscope_schemas.facts import AnyFact


def without_secrets(facts: list[AnyFact]) -> list[AnyFact]:
    """Nearly all hold no clue of one. To find that out of many at once is far quicker than to go through each."""
    if not facts or not _may_hold_secrets(facts):
        return facts
    if len(facts) == 1:
        return [_masked(facts[0])]
    size = len(facts) // 16 or 1
    return [fact for at in range(0, len(facts), size) for fact in without_secrets(facts[at : at + size])]


def _may_hold_secrets(facts: list[AnyFact]) -> bool:
    try:
        return may_hold_secrets(msgspec.msgpack.encode(facts))
    except (OverflowError, UnicodeError, TypeError):  # a number of more than 64 bits, or half of a character
        return True


def _masked(value: Any) -> Any:
    if type(value) is str:
        return mask(value)
    if type(value) in (tuple, list, frozenset):
        return type(value)(map(_masked, value))
    if isinstance(value, dict):
        return {_masked(key): _masked(item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _masked(getattr(value, field.name)) for field in fields(value)})
    return value
