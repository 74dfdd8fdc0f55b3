"""A job prints one kind of line by the thousand, and only its digits change. Where they stand is worked out once."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

Layout = TypeVar("Layout")

_DIGITS_ALIKE = bytes.maketrans(b"0123456789", b"1" * 10)
# Each length of each number makes another shape. These take 4 MB at most.
_MOST_SHAPES = 1024


def by_shape(lay_out: Callable[[str], Layout]) -> Callable[[str], Layout]:
    """Calls `lay_out` once for each shape: a text with every digit as 1. Its patterns must treat all digits alike.

    >>> loss_at = by_shape(lambda shape: where(re.search(r"loss ([0-9.]+)", shape), 1))
    >>> [text[loss_at(text)] for text in ("step 8 loss 2.50", "step 9 loss 2.07", "step 10 loss 1.9")]
    ['2.50', '2.07', '1.9']
    """
    of_shape = lru_cache(_MOST_SHAPES)(lambda shape: lay_out(shape.decode()))
    return lambda text: of_shape(text.encode(errors="replace").translate(_DIGITS_ALIKE))


def where(found: re.Match[str] | None, group: int | str) -> slice | None:
    """The place of a group in every text of that shape."""
    return slice(*found.span(group)) if found and found[group] else None
