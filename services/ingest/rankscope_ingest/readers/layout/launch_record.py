"""The record of `rankscope launch` or `simulate --out`. Its command and variables are no output of the job."""

import re
from collections.abc import Iterator
from typing import IO

from rankscope_ingest.readers.hangs.documents import json_head
from rankscope_ingest.readers.layout.own_json import entries, has_mark
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.job import Error
from rankscope_schemas.facts.signs import Sign

# {"rankscope_launch": 1,      With its keys sorted: {"ending": "failed", "id": "5f0c2a9e", "job": {"add": [],
_START = re.compile(
    r'\{(?:[^{]*"rankscope_launch"\s*:\s*\d'
    r'|\s*(?:"ending"\s*:\s*"\w+"\s*,\s*)?"id"\s*:\s*"[0-9a-f]{8}"\s*,\s*"job"\s*:\s*\{\s*"add"\s*:)'
)
_SIGNS = {"time_limit": Sign.TIME_LIMIT, "not_started": Sign.CANNOT_START}


class LaunchRecord:
    """Only `launch` knows why it ended a job. That is the one fact."""

    format = "launch-record"

    def recognises(self, name: str, head: bytes) -> bool:
        return has_mark(name, head, "rankscope_launch") or bool(_START.match(json_head(head[:1024])))

    def read(self, name: str, stream: IO[bytes]) -> Iterator[AnyFact]:
        # "ending": "time_limit", "stopped": "launch ended the job after 600 s",
        values, places = entries(name, stream, ("ending", "stopped"))
        if "stopped" in values and (sign := _SIGNS.get(values.get("ending", ""))):
            yield Error(at=places["stopped"], sign=sign, message=values["stopped"])
