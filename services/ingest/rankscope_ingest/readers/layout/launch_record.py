"""The record of `rankscope launch` or `simulate --out`. Its command and variables are no output of the job."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from rankscope_ingest.line import Line
from rankscope_ingest.readers.hangs.documents import json_head, read_whole
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import Place
from rankscope_schemas.facts.job import Error
from rankscope_schemas.facts.signs import Sign

# {"rankscope_launch": 1,
_START = re.compile(r'\{\s*"rankscope_launch": ?\d')
#   "ending": "time_limit",
#   "stopped": "launch ended the job after 600 s",
_STOPPED = re.compile(r'(?m)^  "ending": "(?P<ending>\w+)",\r?\n(?P<line>  "stopped": (?P<why>".*"),?)')
_SIGNS = {"time_limit": Sign.TIME_LIMIT, "not_started": Sign.CANNOT_START}


class LaunchRecord:
    """Only `launch` knows why it ended a job. That is the one fact."""

    format = "launch-record"

    def recognises(self, name: str, head: bytes) -> bool:
        return b"rankscope_launch" in head and bool(_START.match(json_head(head[:256])))

    def read(self, name: str, stream: IO[bytes]) -> Iterator[AnyFact]:
        text = read_whole(stream).decode("utf-8-sig", errors="replace")
        if (found := _STOPPED.search(text)) and (sign := _SIGNS.get(found["ending"])):
            number, why = text.count("\n", 0, found.start("line")) + 1, found["why"]
            with suppress(ValueError):
                why = json.loads(why).replace("\0", "").encode(errors="replace").decode()
            yield Error(at=Place(name, number, Line(name, number, found["line"]).place().text), sign=sign, message=why)
