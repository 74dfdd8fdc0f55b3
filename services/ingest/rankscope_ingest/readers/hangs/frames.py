"""Tells the program's own frames from those of its libraries."""

import re
import sys
from functools import lru_cache

from rankscope_bundle.secrets import mask
from rankscope_bundle.text import storable
from rankscope_schemas.facts.hangs import Frame

# py-spy shortens a path to what follows the package's folder: torch/utils/data/dataloader.py, threading.py
_LIBRARY = re.compile(r"(?:site|dist)-packages|/lib/python\d|^<|(?:^|/)torch/|^(?:deepspeed|accelerate|ray)/")
_LONGEST_NAME = 200


@lru_cache(maxsize=4096)
def frame_at(path: str, line: int | None, function: str) -> Frame:
    path, function = storable(path), storable(function)
    package = path.partition("/")[0].removesuffix(".py")
    own = path.endswith(".py") and not _LIBRARY.search(path) and package not in sys.stdlib_module_names
    return Frame(mask(path)[-_LONGEST_NAME:], line, mask(function)[:_LONGEST_NAME], own)
