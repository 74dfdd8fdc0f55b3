"""How to reach NATS, and what to ask of it. It imports no client, so that the command line stays quick."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class NatsOptions:
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    replicas: int | None = None  # of each stream; with None, a new one gets 3 on a cluster that can place them
