"""What probes say to each other: the server greets, the client makes one request, and each is one line of JSON."""

import asyncio
import hashlib
import re
import socket
import statistics
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from rankscope_report.words import size_of
from rankscope_schemas.report import Model
from rankscope_tools.errors import ToolError

MOST_PAYLOAD_BYTES = 256 << 20  # 20 ms at 100 Gb/s, which is ample to time
MOST_ITERATIONS = 1000
LONGEST_TIMEOUT_S = 300
CHUNK_BYTES = 256 << 10  # what a connection holds at once, and so the longest line

# 4MiB      1.5 MB      65536
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmg])(i?))?(b?)", re.IGNORECASE | re.ASCII)

Message = TypeVar("Message", bound=Model)
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Distance(IntEnum):
    SAME_ADDRESS = 0
    SAME_MACHINE = 1  # another container on it
    OTHER_MACHINE = 2


class Greeting(Model):
    rankscope_probe: Literal[1]
    machine: str
    busy: bool = False


class Trial(Model):
    """The server echoes one payload to warm up, and `iterations` more. Given a `peer`, it tests that one instead."""

    payload_bytes: Annotated[int, Field(ge=1, le=MOST_PAYLOAD_BYTES)]
    iterations: Annotated[int, Field(ge=0, le=MOST_ITERATIONS)]
    timeout_s: Annotated[float, Field(gt=0, le=LONGEST_TIMEOUT_S)]
    peer: Annotated[str, Field(max_length=253)] | None = None
    drill: bool = False

    @classmethod
    def from_options(cls, payload: str, iterations: int, timeout_s: float) -> "Trial":
        if not 1 <= iterations <= MOST_ITERATIONS:
            raise ToolError(f"--iterations must be from 1 to {MOST_ITERATIONS}")
        if not 0 < timeout_s <= LONGEST_TIMEOUT_S:
            raise ToolError(f"--timeout must be above 0, and at most {LONGEST_TIMEOUT_S} seconds")
        return cls(payload_bytes=_parse_payload(payload), iterations=iterations, timeout_s=timeout_s)


class Timing(Model):
    """Times, or else a `problem`. One that is `untested` says nothing of the path."""

    times_s: tuple[Seconds, ...] = ()
    distance: Distance = Distance.OTHER_MACHINE
    problem: Annotated[str, Field(max_length=500)] = ""
    untested: bool = False

    @property
    def median_s(self) -> float:
        return statistics.median(self.times_s)


def send(writer: asyncio.StreamWriter, message: Model) -> None:
    writer.write(message.model_dump_json().encode() + b"\n")


async def receive(reader: asyncio.StreamReader, kind: type[Message]) -> Message:
    """Raises `ValueError` for a line that is too long or not of this kind."""
    if not (line := await reader.readline()):
        raise EOFError
    return kind.model_validate_json(line)


@cache
def this_machine() -> str:
    """The same in every container on a host."""
    try:
        identity = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    except OSError:
        identity = socket.gethostname().encode()
    return hashlib.sha256(identity).hexdigest()[:16]


def _parse_payload(text: str) -> int:
    """`MB` counts in thousands; `MiB`, and a bare `M` as in dd and iperf3, in 1024s."""
    if not (found := _SIZE.fullmatch(text.strip())):
        raise ToolError(f"--payload takes bytes or a size such as 4MiB, and not {text[:80]!r}")
    number, prefix, binary, byte = found.groups()
    size = int(float(number) * (1000 if byte and not binary else 1024) ** " kmg".index((prefix or " ").lower()))
    if not 0 < size <= MOST_PAYLOAD_BYTES:
        raise ToolError(f"--payload must be from 1 byte to {size_of(MOST_PAYLOAD_BYTES)}")
    return size
