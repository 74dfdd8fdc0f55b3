"""The deployments that a drill runs on."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, Protocol

from benchmarks.drill.logs import EmbeddedLog, Log, NatsLog
from rankscope_eventlog.backend import EVENTS
from rankscope_eventlog.jetstream_blobs import BLOB_STREAM
from tests.servers import ROLES, Nats, NatsCluster, Postgres, Rankscope, free_port, postgres_rows


class Victim(Protocol):
    def kill(self) -> None: ...

    def start(self) -> None: ...


class Service:
    """A `rankscope serve` that keeps its port from one life to the next."""

    def __init__(self, folder: Path, *arguments: object, **settings: str) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._launch = partial(Rankscope, folder, *arguments, port=port, **settings)
        self.process = self._launch()

    def kill(self) -> None:
        self.process.url  # noqa: B018 - waits until it has started, and fails if it has ended by itself
        self.process.kill()

    def start(self) -> None:
        self.process = self._launch()


@dataclass(frozen=True)
class Site:
    api_urls: Sequence[str]
    services: Sequence[Service]
    victims: dict[str, Callable[[Random], Victim]]  # by kind
    log: Log
    rows: Callable[[str], list[Any]]
    wait_for_stores: Callable[[], None] = lambda: None

    def wait_until_whole(self) -> None:
        self.wait_for_stores()
        for service in self.services:
            service.process.ready()


@contextmanager
def embedded(folder: Path) -> Iterator[Site]:
    data = folder / "data"
    with _running([Service(folder, "--data", data)]) as [server]:
        log = EmbeddedLog(server.url, partial(_sqlite_rows, data / "events.db"))
        yield Site([server.url], [server], {"server": lambda _: server}, log, partial(_sqlite_rows, data / "tables.db"))


@contextmanager
def replicas(folder: Path) -> Iterator[Site]:
    with Nats() as nats, _services(folder, nats.url, ROLES) as site:
        site.victims["NATS"] = lambda _: nats
        yield site


@contextmanager
def cluster(folder: Path, roles: Sequence[str] = ROLES) -> Iterator[Site]:
    with NatsCluster() as nats:
        whole = partial(nats.wait_until_whole, EVENTS.name, BLOB_STREAM)
        with _services(folder, nats.url, roles, wait_for_stores=whole) as site:
            site.victims["NATS leader of the events"] = lambda _: nats.leader(EVENTS.name)
            site.victims["NATS leader of the blobs"] = lambda _: nats.leader(BLOB_STREAM)
            site.victims["NATS leader of the cluster"] = lambda _: nats.leader()
            yield site


SITES = {"embedded": embedded, "replicas": replicas, "cluster": cluster}


@contextmanager
def _services(folder: Path, nats_url: str, roles: Sequence[str], **more: Any) -> Iterator[Site]:
    """Two processes for each of `roles`; with none, two that each take every role."""
    with Postgres() as postgres:
        urls = {"nats_url": nats_url, "database_url": postgres.new_database()}
        arguments = {role: [role] for role in roles} or {"server": []}
        pairs = {kind: [Service(folder, *words, **urls) for _ in range(2)] for kind, words in arguments.items()}
        victims: dict[str, Callable[[Random], Victim]] = {kind: partial(_either, pair) for kind, pair in pairs.items()}
        victims["Postgres"] = lambda _: postgres
        with _running([service for pair in pairs.values() for service in pair]) as services:
            api_urls = [service.url for service in pairs.get("api") or services]
            rows = partial(postgres_rows, urls["database_url"])
            yield Site(api_urls, services, victims, NatsLog(nats_url), rows, **more)


def _either(pair: Sequence[Service], chance: Random) -> Service:
    return chance.choice(pair)


@contextmanager
def _running(services: list[Service]) -> Iterator[list[Service]]:
    try:
        yield services
    finally:
        for service in services:
            service.process.kill()


def _sqlite_rows(path: Path, statement: str) -> list[Any]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
        return connection.execute(statement).fetchall()
