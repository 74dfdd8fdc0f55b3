"""Reads what each release left here. No file in a release's folder is ever changed."""

import base64
import io
import json
import lzma
import tarfile
from datetime import UTC, datetime
from pathlib import Path

from rankscope_schemas.events import OBSERVATION_TYPES

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in FOLDER.glob("*/data.tar.xz"))


def unpack(release, folder):
    with tarfile.open(FOLDER / release / "data.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def recorded(release):
    """The runs' ids by their part in the story, and the answers by address."""
    document = json.loads(lzma.decompress((FOLDER / release / "answers.json.xz").read_bytes()))
    return document["runs"], document["answers"]


async def load_logs(release, stores):
    """Into empty logs of either backend."""
    for line in lzma.decompress((FOLDER / release / "log.jsonl.xz").read_bytes()).splitlines():
        if "blob" in (item := json.loads(line)):
            await stores.log.backend.put_blob(item["blob"], io.BytesIO(base64.b64decode(item["base64"])))
            continue
        log = stores.log
        if item["type"] in OBSERVATION_TYPES:  # whose log forgets by the envelope's time
            log, line = stores.observations, json.dumps(item | {"time": datetime.now(UTC).isoformat()}).encode()
        await log.backend.append(item["id"], item["type"], item["subject"], line)
