"""rankscope's own JSON files, however they were indented or sorted since. A mask or a cut spoils only its own line."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import IO

from rankscope_bundle.limits import DOCUMENT_VALUES
from rankscope_bundle.text import storable
from rankscope_ingest.line import Line
from rankscope_ingest.readers.gpu_tools.json_walk import JsonWalk
from rankscope_ingest.readers.hangs.documents import decoded, read_whole
from rankscope_schemas.facts.base import Place

# Their mark can stand anywhere once the keys are reordered, so more of a file with such a name is looked at.
OWN_NAMES = ("manifest.json", "launch.json")
OWN_HEAD_BYTES = 1 << 20


def has_mark(name: str, head: bytes, key: str) -> bool:
    return name.endswith(OWN_NAMES) and bool(re.search(rf'"{key}"\s*:', decoded(head[:OWN_HEAD_BYTES])))


def entries(name: str, stream: IO[bytes], wanted: Collection[str]) -> tuple[dict[str, str], dict[str, Place]]:
    """The values at `wanted` paths, such as `command.signal`, by their last key.

    The places have no time: a zone that the job's own logs lack would take theirs from them.
    """
    text = decoded(read_whole(stream)).replace("\0", "")
    DOCUMENT_VALUES.check(4 * sum(map(text.count, '\n,[]{}"')))  # each is walked in Python
    values, places, walk = {}, {}, JsonWalk()
    for number, raw in enumerate(text.split("\n"), 1):
        line = Line(name, number, raw)
        for path, value in walk.feed(line.text):
            if value not in (None, "null") and ".".join(path) in wanted and (key := path[-1]) not in values:
                values[key] = _unescaped(value or "")
                places[key] = Place(name, number, line.place(f'"{key}"').text)
    return values, places


def _unescaped(text: str) -> str:
    with suppress(ValueError):
        text = json.loads(f'"{text}"')
    return storable(text)
