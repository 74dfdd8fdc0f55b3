"""Reads the start and the end of one container's log."""

import asyncio
from collections.abc import Mapping

from lightkube import AsyncClient
from lightkube.resources.core_v1 import PodLog

from rankscope_bundle.secrets import mask, may_hold_secrets
from rankscope_cluster.client import streamed, why_failed
from rankscope_ingest.live.kubernetes.pods import ContainerRun, SeenPod

_GAP = b"[rankscope left out the middle of this log]\n"
_SILENCE_S, _LIMIT_S = 10, 30
_SHORT_LINE_BYTES = 128  # with its time; so many lines are asked for that the bytes run out first
_PIECE_BYTES = 16 * 1024  # runtimes store a longer line in pieces, and `tailLines` counts each
# The kubelet has sent its 200 by the time that it finds the container gone.
_NO_LOG = (b"unable to retrieve container logs for ", b"failed to try resolving symlinks in path ")


class NoLog(Exception):
    """The message says why."""


async def read_log(client: AsyncClient, pod: SeenPod, run: ContainerRun, most_bytes: int) -> bytes:
    """Up to a quarter is the start, where the ranks say who they are. Secrets are masked."""
    head_bytes, tail_lines = most_bytes // 4, most_bytes // _SHORT_LINE_BYTES
    try:
        async with asyncio.timeout(_LIMIT_S):
            tail, size, lines = await _last_bytes(client, pod, run, {"tailLines": tail_lines}, most_bytes)
    except Exception as error:  # lightkube passes on whatever TLS, HTTP and a credential plugin raise
        raise NoLog(why_failed(error)) from error
    if tail.startswith(_NO_LOG):
        raise NoLog("its node no longer has it")
    if size > most_bytes or lines + size // _PIECE_BYTES >= tail_lines:
        tail = _from_a_line_start(tail[head_bytes - most_bytes :])
        tail = _joined(await _head(client, pod, run, head_bytes), tail)
    return await asyncio.to_thread(_masked, tail)


async def _head(client: AsyncClient, pod: SeenPod, run: ContainerRun, most_bytes: int) -> bytes:
    try:
        async with asyncio.timeout(_LIMIT_S):
            head, _, _ = await _last_bytes(client, pod, run, {"limitBytes": most_bytes}, most_bytes)
    except Exception:  # the pod may have gone just now, and the end is what counts
        return b""
    return head[: head.rfind(b"\n") + 1]


async def _last_bytes(
    client: AsyncClient, pod: SeenPod, run: ContainerRun, wish: Mapping[str, int], most_bytes: int
) -> tuple[bytes, int, int]:
    """Of the answer; and how many bytes and lines all of it had."""
    params = {"container": run.container, "timestamps": "true", "previous": "true" if run.previous else None, **wish}
    kept, size, lines = bytearray(), 0, 0
    where = {"name": pod.name, "namespace": pod.metadata["namespace"]}
    async with streamed(client, PodLog, params, silence_s=_SILENCE_S, **where) as body:
        async for chunk in body:
            kept += chunk
            del kept[:-most_bytes]
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
    return bytes(kept), size, lines


def _from_a_line_start(tail: bytes) -> bytes:
    return tail.partition(b"\n")[2] or tail


def _joined(head: bytes, tail: bytes) -> bytes:
    """Each line has its time in nanoseconds, so one that is in both shows that they overlap."""
    first_line = tail[: tail.find(b"\n") + 1]
    overlap = head.rfind(first_line) if first_line else -1
    return head[:overlap] + tail if overlap >= 0 and tail.startswith(head[overlap:]) else head + _GAP + tail


def _masked(log: bytes) -> bytes:
    if not may_hold_secrets(log):
        return log
    return b"\n".join(_masked_line(line) if may_hold_secrets(line) else line for line in log.split(b"\n"))


def _masked_line(line: bytes) -> bytes:
    return mask(line.decode(errors="surrogateescape")).encode(errors="surrogateescape")
