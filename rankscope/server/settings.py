"""What `rankscope serve` was asked to run. It imports no server library, so that a mistake is reported at once."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from pathlib import Path
from urllib.parse import urlsplit

from rankscope_eventlog.nats_options import NatsOptions
from rankscope_guardian.policy import Policy, Scheduler

DEFAULT_PORT = 8000
_NATS_URL, _DATABASE_URL = "RANKSCOPE_NATS_URL (--nats-url)", "RANKSCOPE_DATABASE_URL (--database-url)"
_CENTURY_DAYS = 36_525
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


class CannotServe(Exception):
    """The message says why, in words for the user."""


class Role(StrEnum):
    API = "api"
    INGEST = "ingest"
    DIAGNOSE = "diagnose"
    ADVISOR = "advisor"
    GUARDIAN = "guardian"


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


@dataclass(frozen=True)
class Collecting:
    exporters: Mapping[str, str] = field(default_factory=dict, repr=False)  # URLs by node
    interval_s: float = 15
    kubernetes: bool = False
    namespace: str | None = None
    prometheus: str | None = field(default=None, repr=False)
    notify: str | None = field(default=None, repr=False)
    exporter_namespaces: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        urls = [("--prometheus", self.prometheus), ("--notify", self.notify)]
        for flag, url in [*urls, *((f"--dcgm {node}=", url) for node, url in self.exporters.items())]:
            if url is not None and not _is_http(url):
                raise CannotServe(f"{flag} needs a URL that starts with http:// or https:// and names a host")
        if not 0 < self.interval_s < inf:
            raise CannotServe("--interval needs a number of seconds above 0")
        namespaces = [] if self.namespace is None else [("--namespace", self.namespace)]
        for flag, name in [*namespaces, *(("--exporter-namespace", name) for name in self.exporter_namespaces)]:
            if not self.kubernetes:
                raise CannotServe(f"{flag} goes with --kubernetes")
            if not _NAMESPACE.fullmatch(name):
                raise CannotServe(f"{flag} takes the name of one namespace, and {name!r} cannot be one")


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def exporters_by_node(pairs: Iterable[str]) -> dict[str, str]:
    exporters: dict[str, str] = {}
    for pair in pairs:
        node, _, url = pair.partition("=")
        if not url or not re.fullmatch(r"\w[\w.-]{0,252}", node, re.ASCII):
            raise CannotServe("--dcgm takes NODE=URL, such as node07=http://node07:9400/metrics")
        if exporters.setdefault(node, url) != url:
            raise CannotServe(f"--dcgm gives {node} two exporters")
    return exporters


@dataclass(frozen=True)
class Storage:
    """Where the events and the tables are: in NATS and Postgres, or else in a folder."""

    data: Path | None = None
    nats_url: str | None = field(default=None, repr=False)
    database_url: str | None = field(default=None, repr=False)
    nats: NatsOptions = field(default_factory=NatsOptions)

    def __post_init__(self) -> None:
        if bool(self.nats_url) != bool(self.database_url):
            missing = _DATABASE_URL if self.nats_url else _NATS_URL
            raise CannotServe(f"set {missing} too, or neither URL to keep the data in a folder")

    @property
    def folder(self) -> Path:
        return self.data or Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "rankscope"

    def __str__(self) -> str:
        return "NATS and Postgres" if self.nats_url else str(self.folder)


@dataclass(frozen=True)
class Settings:
    role: Role | None = None
    host: str = "127.0.0.1"
    port: int | None = None
    storage: Storage = field(default_factory=Storage)
    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    no_auth: bool = False
    allowed_hosts: tuple[str, ...] = ()
    max_pending: int = 10_000
    retention_days: float | None = None
    grace_s: float = 25  # Kubernetes kills a pod after 30
    log_format: LogFormat | None = None  # None is text on a terminal, and JSON elsewhere
    playbooks: Path | None = None
    collecting: Collecting = field(default_factory=Collecting)
    guard: Scheduler | None = None
    policy: Policy = field(default_factory=Policy)

    def __post_init__(self) -> None:
        if self.role and not self.storage.nats_url:
            urls = f"{_NATS_URL} and {_DATABASE_URL}"
            raise CannotServe(f"the {self.role} role needs {urls}; `rankscope serve` with no role needs neither")
        if self.read_token and self.token in (None, self.read_token):
            raise CannotServe("RANKSCOPE_READ_TOKEN needs a RANKSCOPE_TOKEN beside it, and a different one")
        if not 0 <= self.grace_s < inf:
            raise CannotServe("--grace needs a number of seconds")
        if self.retention_days is not None and not 0 < self.retention_days <= _CENTURY_DAYS:
            raise CannotServe("--retention-days needs a number of days above 0; without it, runs are kept for ever")
        if self.collecting != Collecting() and Role.INGEST not in self.roles:
            raise CannotServe(f"the collectors' flags are for `serve` and `serve ingest`, and not for {self.role}")
        if not all(0 <= s < inf for s in (self.policy.release_after_s, self.policy.recent_s, self.policy.window_s)):
            raise CannotServe("--release-after, --recent and --window each need a number of seconds")
        if (self.guard or self.policy != Policy()) and Role.GUARDIAN not in self.roles:
            raise CannotServe("the guardian's flags are for `serve guardian`, and for `serve` with --guard")

    @property
    def roles(self) -> list[Role]:
        return [self.role] if self.role else [role for role in Role if role is not Role.GUARDIAN or self.guard]

    @property
    def listening_port(self) -> int | None:
        """A worker listens only if asked to, so that several can share a host."""
        return DEFAULT_PORT if self.port is None and Role.API in self.roles else self.port

    @property
    def must_stay_local(self) -> bool:
        """A worker serves only its health and its metrics, and nothing of any run."""
        return Role.API in self.roles and not self.token and not self.no_auth

    @property
    def own_names(self) -> tuple[str, ...] | None:
        """What a request may call the server, beside localhost and an address. None if any name will do."""
        is_checked = self.must_stay_local or (self.allowed_hosts and not self.token)
        return (self.host, *self.allowed_hosts) if is_checked else None
