"""Finds the cause that a person typed."""

import difflib
import re

from rankscope_schemas.causes import Cause


def cause_named(typed: str) -> Cause:
    """Raises `LookupError`, with the nearest ones."""
    name = re.sub(r"[\s-]+", "_", typed.strip().lower())
    if name in set(Cause):
        return Cause(name)
    near = [cause.value for cause in Cause if name and (name in cause or _is_abbreviation(name, cause))]
    near = near or difflib.get_close_matches(name, list(Cause))
    hint = f"Did you mean {' or '.join(near[:3])}?" if near else "`rankscope explain` lists them."
    raise LookupError(f"{typed!r} is not a cause. {hint}")


def _is_abbreviation(name: str, cause: Cause) -> bool:
    """As `oom` is in `gpu_out_of_memory`."""
    return len(name) > 2 and name in "".join(word[0] for word in cause.split("_"))
