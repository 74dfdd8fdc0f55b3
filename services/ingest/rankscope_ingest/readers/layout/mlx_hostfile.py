"""The hostfile of `mlx.launch`: a list of hosts, or an object that holds one beside the backend's name."""

import re
from collections.abc import Iterator
from typing import IO, Any

from rankscope_bundle.errors import InputError
from rankscope_bundle.secrets import mask
from rankscope_bundle.text import storable
from rankscope_ingest.line import Line
from rankscope_ingest.readers.hangs.documents import decoded, json_documents, json_head, read_whole
from rankscope_schemas.facts.base import Origin, Place
from rankscope_schemas.facts.layout import Cabling

# [{"ssh": "studio-1", "ips": ["10.0.0.1"], "rdma": [null, "rdma_en5"]}, ...]      {"backend": "jaccl", "envs": [...
_HOST = r'\[\s*\{\s*"(?:ssh"\s*:\s*"[^"]*"\s*(?:,\s*"(?:ips|rdma)"|\})|(?:ips|rdma)"\s*:\s*\[[^{}]*"ssh")'
_START = re.compile(
    rf'{_HOST}|\{{[^{{}}]*?(?:"hosts"\s*:\s*{_HOST}|"backend"\s*:\s*"(?:jaccl[\w-]*|ring)"\s*,\s*"envs")'
)
_SSH = re.compile(r'"ssh"\s*:\s*"[^"\n]*"')


class MlxHostfile:
    format = "mlx-hostfile"

    def recognises(self, name: str, head: bytes) -> bool:
        return bool(_START.match(json_head(head[:2048])))

    def read(self, name: str, stream: IO[bytes]) -> Iterator[Cabling]:
        data = read_whole(stream)
        document = next(json_documents(data))
        backend, hosts = (
            (document.get("backend"), document.get("hosts")) if isinstance(document, dict) else ("", document)
        )
        if not isinstance(hosts, list) or not all(isinstance(h, dict) and isinstance(h.get("ssh"), str) for h in hosts):
            raise InputError('it must hold a list of hosts, each with its name in "ssh"')
        names = [storable(host["ssh"]).rpartition("@")[2] for host in hosts]
        for rank, (host, at) in enumerate(zip(hosts, _places(name, data), strict=False)):
            yield Cabling(
                at=at,
                origin=Origin(host=names[rank]),
                backend=storable(backend) if backend and isinstance(backend, str) else None,
                links=_links(host.get("rdma") or [], rank, names),
            )


def _links(row: Any, rank: int, names: list[str]) -> tuple[tuple[str, str | None], ...]:
    if not isinstance(row, list) or len(row) not in (0, len(names)):
        raise InputError(f'"rdma" of {mask(names[rank]):.80} must have an entry for each of the {len(names)} hosts')
    # Several cables to one peer are given as a list.
    devices = [entry[0] if entry and isinstance(entry, list) else entry for entry in row]
    return tuple(
        (names[peer], storable(device) if device and isinstance(device, str) else None)
        for peer, device in enumerate(devices)
        if peer != rank
    )


def _places(name: str, data: bytes) -> Iterator[Place]:
    """Where each host is named."""
    for number, text in enumerate(decoded(data).replace("\0", "").split("\n"), 1):
        line = None
        for found in _SSH.finditer(text):
            line = line or Line(name, number, text)
            yield line.place(found[0])
