"""Writes this version's folder here, once, when it is released: python -m tests.stored.write"""

import asyncio
import base64
import io
import json
import logging
import lzma
import socket
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from rankscope.server.settings import Storage
from rankscope_schemas.events import EVENT_TYPES, OBSERVATION_TYPES
from tests.replay import story
from tests.replay.answers import answers
from tests.replay.in_process import Cluster, opened, serving
from tests.stored.releases import FOLDER
from tests.stored.surface import as_text, surface
from tests.webhook import Webhook


def main(release):
    if (target := FOLDER / release).exists():
        sys.exit(f"{target} exists. Every later version must open it as it is, so it is not written again.")
    logging.disable(logging.ERROR)  # the story sets events aside
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        recorded, lines = asyncio.run(_record(data))
        packed = {"data.tar": _tar(data), "log.jsonl": b"".join(lines), "answers.json": json.dumps(recorded).encode()}
    for name, content in packed.items():
        for private in (scratch, str(FOLDER.parents[1]), sys.prefix, f'"{socket.gethostname()}"'):
            if private.encode() in content:
                sys.exit(f"{name} would hold {private}")
    target.mkdir()
    for name, content in packed.items():
        (target / f"{name}.xz").write_bytes(lzma.compress(content, preset=9))
    (target / "surface.txt").write_text(as_text(surface()))


async def _record(data):
    with Webhook() as webhook:
        async with opened(Storage(data)) as stores, serving(stores, Cluster(*story.NODES), webhook) as server:
            cast = await story.tell(server)
            found = await answers(server.http, cast)
            lines = [*await _lines(stores.log, EVENT_TYPES), *await _lines(stores.observations, OBSERVATION_TYPES)]
    # A page's or a document's wording is free to change, so of those only the status is kept.
    kept = {address: [status, None if isinstance(body, str) else body] for address, (status, body) in found.items()}
    return {"runs": cast.runs, "answers": kept}, lines


async def _lines(log, types):
    """Each event as it is stored, after its blobs."""
    lines, missing, after = {}, set(types), 0
    while record := await log.next_after(after):
        for blob in record.event.blobs():
            async with log.open_blob(blob) as file:
                lines[blob.key] = json.dumps(
                    {"blob": blob.key, "base64": base64.b64encode(file.read()).decode()}
                ).encode()
        lines[after := record.sequence] = (await log.backend.get(record.sequence)).body
        missing.discard(record.event.type)
    if missing:
        sys.exit(f"the story has no {', '.join(sorted(missing))}")
    return [line + b"\n" for line in lines.values()]


def _tar(data):
    for path in data.rglob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM")
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for path in sorted(path for path in data.rglob("*") if path.is_file() and path.name not in ("lock", "spare")):
            member = tarfile.TarInfo(str(path.relative_to(data)))  # with no owner and no time
            member.size = path.stat().st_size
            archive.addfile(member, io.BytesIO(path.read_bytes()))
    return packed.getvalue()


if __name__ == "__main__":
    main(".".join(version("rankscope").split(".")[:2]))
