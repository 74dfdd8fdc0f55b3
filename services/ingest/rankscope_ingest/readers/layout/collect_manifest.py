"""The manifest of `rankscope collect`: whose folder it is in, and when and how the command there ended."""

import re
from collections.abc import Iterator
from typing import IO

from rankscope_bundle.errors import InputError
from rankscope_ingest.readers.hangs.documents import json_head
from rankscope_ingest.readers.layout.own_json import entries, has_mark
from rankscope_ingest.stamps import find_stamp
from rankscope_schemas.facts import AnyFact
from rankscope_schemas.facts.base import Origin, Place
from rankscope_schemas.facts.job import Error, Exit, Setting
from rankscope_schemas.facts.node import Boot
from rankscope_schemas.facts.signs import Sign

# {"rankscope_collect": 1,      With its keys sorted: {"began": "2026-03-28T16:19:30.120+01:00", "booted": "2026-
_START = re.compile(r'\{(?:[^{]*"rankscope_collect"\s*:\s*\d|\s*"began"\s*:\s*"[^"]+"\s*,\s*"booted"\s*:\s*"\d{4}-)')
_VERSION = "1"
_OF_COMMAND = ("started", "ended", "spans_hosts", "not_started", "interrupted", "interrupted_by", "exit_code", "signal")
_WANTED = {
    *("rankscope_collect", "host", "hostname", "booted", "variables.SLURM_JOB_ID", "variables.SLURM_STEP_NUM_NODES"),
    *(f"command.{key}" for key in _OF_COMMAND),
}
_SETTINGS = {
    "hostname": "hostname",
    "started": "command_started",
    "ended": "command_ended",
    "spans_hosts": "command_spans_hosts",
    "SLURM_JOB_ID": "slurm_job_id",
    "SLURM_STEP_NUM_NODES": "command_hosts",
}
# A command that ran on for longer than this after a signal did not end because of it. Slurm's KillWait is 30 s.
_LONGEST_STOP_S = 600


class CollectManifest:
    format = "collect-manifest"

    def recognises(self, name: str, head: bytes) -> bool:
        return has_mark(name, head, "rankscope_collect") or bool(_START.match(json_head(head[:1024])))

    def read(self, name: str, stream: IO[bytes]) -> Iterator[AnyFact]:
        values, places = entries(name, stream, _WANTED)
        if not {"rankscope_collect", "host", "booted"} <= values.keys():
            raise InputError("it is cut off or damaged")
        if values["rankscope_collect"].removesuffix(".0") != _VERSION:
            raise InputError("it was written by a newer rankscope")
        origin, booted = Origin(host=values["host"]), places["booted"]
        yield Boot(at=Place(name, booted.line, booted.text, find_stamp(values["booted"])), origin=origin)
        if "started" not in values:
            return
        if values.get("spans_hosts") == "true":
            origin = Origin()  # a launcher may run on a login node
        for key in sorted(_SETTINGS.keys() & values.keys()):
            yield Setting(at=places[key], origin=origin, group="job", name=_SETTINGS[key], value=values[key])
        if "not_started" in values:
            message = values["not_started"]
            yield Error(at=places["not_started"], origin=origin, sign=Sign.CANNOT_START, message=message)
            return
        if was_stopped := _was_stopped(values):
            signal = values["interrupted_by"]
            sign = Sign.CANCELLED if signal == "SIGINT" else Sign.TERMINATED
            yield Error(at=places["interrupted_by"], origin=origin, sign=sign, message=signal)
        for key, factor in (("exit_code", 1), ("signal", -1)):
            if found := re.fullmatch(r"(\d{1,3})(?:\.0)?", values.get(key, "")):
                code = factor * int(found[1])
                yield Exit(at=places[key], origin=origin, launcher="shell", code=code, stopped=was_stopped)


def _was_stopped(values: dict[str, str]) -> bool:
    asked, ended = (find_stamp(values.get(key, "")) for key in ("interrupted", "ended"))
    return "interrupted_by" in values and not (asked and ended and ended.seconds - asked.seconds > _LONGEST_STOP_S)
