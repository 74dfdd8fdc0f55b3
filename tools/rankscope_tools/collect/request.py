"""What the user asks of `collect`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Request:
    command: tuple[str, ...] = ()
    interval_s: float = 5
    duration_s: float | None = None
    added: tuple[Path, ...] = ()
    stacks_after_s: float | None = None
    nsys_s: float | None = None
    nsys_delay_s: float = 60
    nccl_tests: bool = False
    iperf3_server: str | None = None
