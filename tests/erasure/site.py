"""A deployment whose every byte can be searched."""

import asyncio
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import nats
from nats.js.errors import NotFoundError
from typer.testing import CliRunner

from rankscope.cli import app
from rankscope_eventlog.jetstream_blobs import BLOB_STREAM
from tests.server.calls import Api
from tests.servers import Rankscope, postgres_rows

_ZIP = b"PK\x03\x04"


def rankscope(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env={"no_proxy": "*"})


class Site:
    """One server with every role. On NATS and Postgres it has a second API beside it."""

    def __init__(self, folder, webhook, nats_server=None, database_url=None):
        self.folder, self.webhook, self.nats, self.database_url = folder, webhook, nats_server, database_url
        self.data, self.tmp, self.servers, self.apis = folder / "data", folder / "tmp", [], []
        self.tmp.mkdir()
        on_cluster = [f"--nats-url={nats_server.url}", f"--database-url={database_url}"] if nats_server else []
        self.storage = on_cluster or [f"--data={self.data}"]

    def start(self, *flags):
        roles = [[f"--notify={self.webhook.url}"], *([["api"]] if self.nats else [])]
        with patch.dict(os.environ, TMPDIR=str(self.tmp), no_proxy="*"):
            self.servers = [Rankscope(self.folder, *role, *self.storage, *flags) for role in roles]
        self.apis = [Api(server.ready().url) for server in self.servers]

    def stop(self):
        for api in self.apis:
            api.close()
        servers, self.servers, self.apis = self.servers, [], []
        assert [server.stop() for server in servers] == [0] * len(servers)

    def places_with(self, *markers):
        """Postgres's own files are not searched: they keep deleted rows until it uses the room again."""
        folders = [self.tmp, self.nats.folder if self.nats else self.data]
        markers = [marker.encode() for marker in markers]
        places = [*(file for folder in folders for file in files_under(folder)), *self.messages(), *self.rows()]
        return sorted({where for where, content in places if any(one in content for one in markers)})

    def all_but_uploads(self):
        """Events, their blobs, the tables, and what the servers have logged and posted."""
        stored = self.messages() if self.nats else files_under(self.data)
        logs = [(path.name, path.read_bytes()) for path in self.folder.glob("*.log")]
        found = [*stored, *self.rows(), *logs, ("the webhook", repr(self.webhook.posts).encode())]
        return [(where, content) for where, content in found if not content.startswith(_ZIP)]

    def messages(self):
        return asyncio.run(messages_in(self.nats.url)) if self.nats else []

    def rows(self):
        if self.nats:
            tables = postgres_rows(self.database_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
            every = " UNION ALL ".join(f"SELECT '{name}', t::text FROM {name} t" for (name,) in tables)
            return [(f"table {name}", row.encode()) for name, row in postgres_rows(self.database_url, every)]
        with closing(sqlite3.connect(f"file:{self.data}/tables.db?mode=ro", uri=True)) as tables:
            return [("tables", statement.encode()) for statement in tables.iterdump()]

    def unnamed_files(self):
        """Those that the servers hold open in $TMPDIR. The viewer's are compressed, so no search finds them."""
        return {file for one in self.servers for file in _open_in(one.child.pid) if file.startswith(str(self.tmp))}


def _open_in(pid):
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            yield str(link.readlink())


def files_under(folder):
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                yield str(path), path.read_bytes()


async def messages_in(url):
    """Every message of every stream, with a blob's chunks joined."""
    found = {}
    client = await nats.connect(url)
    try:
        jetstream = client.jetstream()
        for stream in await jetstream.streams_info():
            name, sequence = stream.config.name, 0
            with suppress(NotFoundError):
                while message := await jetstream.get_msg(name, sequence + 1, ">", next=True):
                    sequence = message.seq
                    where = message.subject if name == BLOB_STREAM else f"{message.subject} {sequence}"
                    found[where] = found.get(where, b"") + (message.data or b"")
    finally:
        await client.close()
    return list(found.items())
