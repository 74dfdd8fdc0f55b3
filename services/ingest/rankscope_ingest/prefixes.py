"""Strips the prefixes that launchers and log collectors stack in front of a line, and learns from them whose it is."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from rankscope_bundle.compiled import Clues
from rankscope_schemas.facts.base import NOBODY, Origin

_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)"

# A group is named for the field of Origin that it fills; a digit after the name keeps it unique.
_PREFIX = re.compile(
    "|".join(
        (
            # [rank3]:   (PyTorch; its C++ lines have no space after it)
            r"\[rank(?P<rank>\d{1,7})\]: ?",
            # [default0]:   (torchrun --tee: a role, then the local rank)
            r"\[(?:default|trainer|worker)_?(?P<local_rank>\d{1,3})\]:",
            # 12:   (srun --label)
            r" *(?P<task>\d{1,7}):(?: |$)",
            # [1,3]<stdout>:   [1,mpirank:3,algo-1]<stderr>:   [3]<stdout>:   (mpirun --tag-output, horovodrun)
            r"\[(?:[\w@.-]+,)?(?:mpirank:)?(?P<task2>\d{1,7})(?:,(?P<label2>[\w.-]+))?\] ?<std(?:out|err)>:",
            # [pod/train-0/pytorch]   (kubectl logs --prefix)
            r"\[pod/(?P<pod>[^/\]]+)/[^\]]+\] ",
            # May 19 07:08:57 node100 kernel:   (syslog and journalctl)
            rf"(?:[A-Z][a-z]{{2}} [ \d]\d \d\d:\d\d:\d\d(?:\.\d+)?|{_ISO}) (?P<host>[A-Za-z0-9][\w.-]*) "
            r"(?:kernel|[\w.@/-]+\[\d+\]): ",
            # 2026-03-28T16:19:30.123456789Z stderr F   (CRI; kubectl logs --timestamps has only the time)
            rf"{_ISO} (?:std(?:out|err) [FP] )?",
            # (RayTrainWorker pid=4009, ip=10.0.0.7)   (VllmWorker rank=1 pid=312)   (Worker_TP1 pid=312)
            r"\((?:[\w.:]+ )?(?:rank=\d+ )?pid=(?P<pid>\d{1,9})(?:, ip=(?P<label3>[\d.]+))?\) ",
            # node07:   (pdsh). Any word can stand before a colon, so a host needs a digit or a telling line after it.
            r"(?!python|slurmstepd|[a-z]+\d+: link)(?P<label>localhost|(?=[a-zA-Z.-]*\d)[a-zA-Z0-9][a-zA-Z0-9.-]*(?<!Error)"
            r"|[a-z][a-z.-]*(?=: (?:\[rank\d|\[20\d\d-|\S+:\d+:\d+ \[))):(?: |$)",
        )
    )
)
_FIELDS = [
    (name := group.rstrip("23"), str if name in ("host", "label", "pod") else int) for group in _PREFIX.groupindex
]

# node07:41003:41123 [3] NCCL INFO ...     node07:41003:41123 [3] misc/socket.cc:72 NCCL WARN ...
_NCCL_PROCESS = re.compile(r"(?<![\w.-])([A-Za-z0-9][\w.-]{0,80}):(\d{1,9}):\d+ \[-?\d+\] ")
_DEVICE = re.compile(r" \[-?\d+\] ")  # the end of that, which is found far faster
_INTRUDER = re.compile(
    r"(?:\[default\d+\]:)?(?:\[rank\d+\]: ?)+|(?<![\w.-])[\w.-]{1,80}(?P<pid>:\d+:\d+ \[\d+\] )(?=NCCL )"
)
_LONGEST_HOST = 80
_DEEPEST_STACK = 8
_MOST_ORIGINS = 4096
_LONGEST_HEAD = 200
_origins: dict[object, Origin] = {}
_heads: dict[str, tuple[Origin, int]] = {}


def split_prefixes(text: str) -> tuple[Origin, str]:
    """Returns whose line it is, and the line as its program printed it."""
    # A process starts each of its NCCL lines alike, and all prefixes end before the level.
    head = text[: text.find(" NCCL INFO ", 0, _LONGEST_HEAD) + 1]
    if known := _heads.get(head):
        return known[0], text[known[1] :]
    origin, body, process = _split(text)
    if head and process and process.end() <= len(head) - len(text) + len(body):
        if len(_heads) > _MOST_ORIGINS:
            _heads.clear()
        _heads[head] = origin, len(text) - len(body)
    return origin, body


def _split(text: str) -> tuple[Origin, str, re.Match[str] | None]:
    start = 0
    prefixes: list[re.Match[str]] = []
    while (found := _PREFIX.match(text, start)) and len(prefixes) < _DEEPEST_STACK:
        start = found.end()
        prefixes.append(found)
    body = text[start:]
    process = _NCCL_PROCESS.search(body, 0, 400) if "NCCL " in body and _DEVICE.search(body, 0, 400) else None
    if not (start or process):
        return NOBODY, body, None
    key = text[:start], process and process.group(1, 2)
    if not (origin := _origins.get(key)):
        if len(_origins) > _MOST_ORIGINS:
            _origins.clear()
        origin = _origins[key] = _origin(prefixes, process)
    return origin, body, process


def may_be_tangled(lines: bytes) -> bool:
    """If not, `untangle` leaves each of these lines whole."""
    return bool(_tangles().found_in(lines))


@cache
def _tangles() -> Clues:
    return Clues([r".\[rank", r" NCCL .*\] NCCL "])


def untangle(text: str) -> Iterable[str]:
    """Ranks write into the middle of each other's lines. Gives each one's piece."""
    if text.find("[rank", 1) < 0 and "] NCCL " not in text.partition(" NCCL ")[2]:
        return [text]
    return _pieces(text)


def _pieces(text: str) -> Iterator[str]:
    """One at a time, since a log that lost its line ends is made of them."""
    own = len(text) - len(split_prefixes(text)[1])
    if process := _NCCL_PROCESS.search(text, own, own + 40 + _LONGEST_HOST):
        own = process.end() if " NCCL " not in text[own : process.start()] else own
    start = 0
    for found in _INTRUDER.finditer(text, own):
        # Where the last word of one piece ends and the host's name begins, nobody can tell: both keep it.
        yield text[start : found.start("pid") if found["pid"] else found.start()]
        start = found.start()
    yield text[start:]


def _origin(prefixes: list[re.Match[str]], process: re.Match[str] | None) -> Origin:
    if process and not prefixes:
        return Origin(process[1], int(process[2]))
    # Where a field comes twice the inner one wins: torchrun can put a `[rank3]:` of its own before PyTorch's.
    fields: dict[str, Any] = {}
    for found in prefixes:
        for (name, read), value in zip(_FIELDS, found.groups(), strict=True):
            if value:
                fields[name] = read(value)
    if process:
        fields |= {"host": process[1], "pid": int(process[2])}
    return Origin(**fields) if fields else NOBODY
