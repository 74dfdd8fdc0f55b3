"""Follows one kind of Kubernetes object for as long as the process lives."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import msgspec
from lightkube import ALL_NS, ApiError, AsyncClient
from lightkube.core.decoders import decode_object, decode_status, decode_watch_event
from lightkube.core.resource import NamespacedResource, Resource, api_info
from lightkube.core.selector import build_selector

from rankscope_cluster.client import streamed, why_failed

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Resource)

_PAGE = 500  # as kubectl
_WATCH_S = 45  # the server ends each watch after this long, so a longer silence is a dead connection
_SILENCE_S = 60.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 15.0
_SOUND_AFTER_S = 5.0  # a watch that lasted this long has ended the trouble before it


@dataclass(frozen=True)
class Listed(Generic[R]):
    """All that there are now. What is not among them was deleted."""

    objects: list[R]


@dataclass(frozen=True)
class Changed(Generic[R]):
    object: R
    deleted: bool


@dataclass(frozen=True)
class Lost:
    """What was seen so far is stale until the next Listed."""

    why: str


class _Version(msgspec.Struct):
    resourceVersion: str


class _Versioned(msgspec.Struct):
    metadata: _Version


async def watch(
    client: AsyncClient,
    resource: type[R],
    *,
    namespace: str | None = None,
    labels: Mapping[str, Any] | None = None,
    fields: Mapping[str, Any] | None = None,
    keep: Callable[[R], bool] = lambda _: True,
) -> AsyncGenerator[Listed[R] | Changed[R] | Lost]:
    """Never ends and never raises. After a Lost comes another Lost, with a new reason, or a Listed.

    No namespace means all of them. The selectors are lightkube's. `keep` is for what no selector can say: it sifts each
    page as it comes, so that a large cluster is never in memory at once. What it kept once, it must keep to the end.
    """
    scope = (namespace or ALL_NS) if issubclass(resource, NamespacedResource) else None
    source = _Source(client, resource, scope, dict(labels or {}), dict(fields or {}), keep)
    pause_s, logged, told = _FIRST_PAUSE_S, "", ""
    while True:
        verb = "list"
        try:
            yield Listed(await source.listed())
            verb, told = "watch", ""
            while True:
                async with aclosing(source.changes()) as changes:
                    async for change in changes:
                        yield change
                if source.watched_s < _SOUND_AFTER_S:
                    await asyncio.sleep(_FIRST_PAUSE_S)  # something on the way cuts watches short
                else:
                    pause_s, logged = _FIRST_PAUSE_S, ""
        except Exception as error:  # lightkube passes on whatever TLS, HTTP and a credential plugin raise
            level, why = _explained(error, verb, resource, namespace)
        if verb == "watch" and source.watched_s >= _SOUND_AFTER_S:
            pause_s, logged = _FIRST_PAUSE_S, ""
        if why != logged:
            logger.log(level, "%s", logged := why)
        if why != told:
            yield Lost(told := why)
        await asyncio.sleep(pause_s * random.uniform(0.5, 1))
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


@dataclass
class _Source(Generic[R]):
    client: AsyncClient
    resource: type[R]
    namespace: str | None
    labels: dict[str, Any]
    fields: dict[str, Any]
    keep: Callable[[R], bool]
    version: str = ""
    watched_s: float = 0.0  # how long the last watch was open

    async def listed(self) -> list[R]:
        resource: Any = self.resource
        pages = self.client.list(
            resource, namespace=self.namespace, chunk_size=_PAGE, labels=self.labels, fields=self.fields
        )
        objects = [found async for found in pages if self.keep(found)]
        self.version = pages.resourceVersion
        return objects

    async def changes(self) -> AsyncGenerator[Changed[R]]:
        """Until the server ends this watch."""
        params: dict[str, str | int | None] = {
            "watch": "true",
            "resourceVersion": self.version,
            "allowWatchBookmarks": "true",  # or the version of a quiet kind grows too old to go on from
            "timeoutSeconds": _WATCH_S,
            "labelSelector": build_selector(self.labels) or None,
            "fieldSelector": build_selector(self.fields, for_fields=True) or None,
        }
        self.watched_s = 0.0
        async with streamed(self.client, self.resource, params, namespace=self.namespace, silence_s=_SILENCE_S) as body:
            opened = time.monotonic()
            try:
                async for line in _lines(body):
                    event = decode_watch_event(line)
                    if event.type == "ERROR":
                        raise ApiError(status=decode_status(bytes(event.object)))
                    self.version = msgspec.json.decode(event.object, type=_Versioned).metadata.resourceVersion
                    if event.type != "BOOKMARK" and self.keep(
                        found := decode_object(bytes(event.object), self.resource)
                    ):
                        yield Changed(found, deleted=event.type == "DELETED")
            finally:
                self.watched_s = time.monotonic() - opened


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Split as bytes: as text, a U+0085 in an annotation would end a line too."""
    rest = b""
    async for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        for line in filter(None, whole):
            yield line


def _explained(error: Exception, verb: str, resource: type[Resource], namespace: str | None) -> tuple[int, str]:
    info = api_info(resource)
    kind = f"{info.plural}.{info.resource.group}".removesuffix(".")
    match error.status.code if isinstance(error, ApiError) else None:
        case HTTPStatus.GONE:
            return logging.INFO, f"the watch of {kind} fell behind (410), so they are listed again"
        case HTTPStatus.NOT_FOUND:
            return logging.INFO, f"this cluster has no {kind}; they will be watched once it has"
        case HTTPStatus.FORBIDDEN:
            where = f"in the namespace {namespace}" if namespace else "in the whole cluster"
            return logging.WARNING, f"this account lacks the right to {verb} {kind} {where} (403); will keep trying"
        case _:
            return logging.WARNING, f"cannot {verb} {kind}: {why_failed(error)}; will keep trying"
