"""What `rankscope serve` was asked to run. It imports no server library, so that a mistake is reported at once."""

import os
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

DEFAULT_PORT = 8000


class CannotServe(Exception):
    """The message says why, in words for the user."""


class Role(StrEnum):
    API = "api"
    INGEST = "ingest"
    DIAGNOSE = "diagnose"
    ADVISOR = "advisor"


@dataclass(frozen=True)
class Settings:
    role: Role | None = None
    host: str = "127.0.0.1"
    port: int | None = None
    data: Path | None = None
    nats_url: str | None = field(default=None, repr=False)
    database_url: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    no_auth: bool = False
    playbooks: Path | None = None

    def __post_init__(self) -> None:
        urls = {
            "RANKSCOPE_NATS_URL (--nats-url)": self.nats_url,
            "RANKSCOPE_DATABASE_URL (--database-url)": self.database_url,
        }
        missing = " and ".join(name for name, url in urls.items() if not url)
        if missing and self.role:
            raise CannotServe(f"the {self.role} role needs {missing}; `rankscope serve` with no role needs neither")
        if missing and any(urls.values()):
            raise CannotServe(f"set {missing} too, or neither URL to keep the data in a folder")

    @property
    def roles(self) -> list[Role]:
        return [self.role] if self.role else list(Role)

    @property
    def listening_port(self) -> int | None:
        """A worker listens only if asked to, so that several can share a host."""
        return DEFAULT_PORT if self.port is None and Role.API in self.roles else self.port

    @property
    def data_folder(self) -> Path:
        return self.data or Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "rankscope"

    @property
    def must_stay_local(self) -> bool:
        """A worker serves only the health routes, which need no token anywhere."""
        return Role.API in self.roles and not self.token and not self.no_auth
