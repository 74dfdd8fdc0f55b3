"""Decides whether there is room for a request, before its body is read."""

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from rankscope_api.bodies import Body
from rankscope_api.forms import declared_bytes
from rankscope_api.health import promptly
from rankscope_api.pages.errors import answer_to
from rankscope_api.pages.sign_in import SIGN_IN
from rankscope_api.places import Places
from rankscope_api.problems import Problem, come_back
from rankscope_api.room import Room, require_temporary_room
from rankscope_api.service import ApiService
from rankscope_eventlog.spare import Spare
from rankscope_store.pending import count_pending

_UPLOAD_PATH = re.compile(r"/api/runs(/[^/]+/evidence)?")
_STREAM_PATH = "/api/events"
# A stranger can reach the sign-in page, and must not use up the places of those who have the token.
_NEVER_REFUSED = ("/healthz", "/readyz", "/metrics", SIGN_IN)
_EVIDENCE_PATH = re.compile(r"/runs/[^/]+/file|/api/runs/[^/]+/report")
_PAGE_PATH = re.compile(r"/runs/[^/]+|/workloads/.+|(/api)?/compare|/api/scaling/.+", re.DOTALL)


class Admission:
    """Each kind of work has places of its own, so that a flood of one kind holds up no other."""

    def __init__(self, service: ApiService, max_pending: int | None, spare: Spare | None) -> None:
        self._service, self._max_pending, self._spare = service, max_pending, spare
        # One that queues holds a socket and about 100 KB.
        self.uploads = Places("uploads", "uploads", 16, queue=400)
        self.waits = Places("waits", "requests that wait for their run", 500)
        self.streams = Places("streams", "event streams", 100)
        self.pages = Places("pages", "pages to draw", 4, queue=100)
        self.evidence = Places("evidence", "reports and files to show", 8, queue=100)
        self.requests = Places("requests", "requests", 500)

    def place_for(self, request: Request) -> AbstractAsyncContextManager[None]:
        path = request.scope["path"]
        if path in _NEVER_REFUSED or is_upload(request):  # its route asks, since it gives up the place before it ends
            return nullcontext()
        if path == _STREAM_PATH:
            return self.streams.taken()
        if _EVIDENCE_PATH.fullmatch(path):
            return self.evidence.taken()
        return (self.pages if _PAGE_PATH.fullmatch(path) else self.requests).taken()

    @asynccontextmanager
    async def work(self, request: Request) -> AsyncIterator[int]:
        """Around a request that makes a run pending. Gives the number of pending runs."""
        size_bytes = declared_bytes(request)
        async with self.uploads.taken():
            async with self._service.database.reading() as connection:
                pending = await count_pending(connection)
            if self._max_pending is not None and pending >= self._max_pending:
                raise come_back("pending", f"{pending:,} runs are pending, and --max-pending allows no more")
            await self.room.require(size_bytes, pending)
            require_temporary_room(size_bytes)
            yield pending

    @cached_property
    def room(self) -> Room:
        return Room(self._service.log.backend, self._spare)

    async def make_room_to_delete(self) -> None:
        """A deletion has to write before it frees anything."""
        if self._spare:
            with suppress(OSError):
                await promptly(self._spare.give_up_if_full())


def is_upload(request: Request) -> bool:
    return request.method == "POST" and bool(_UPLOAD_PATH.fullmatch(request.scope["path"]))


@dataclass(frozen=True)
class Admitting:
    """As middleware it also covers routes that are added later."""

    app: ASGIApp
    admission: Admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request = Request(scope)
        has_files = is_upload(request) and request.headers.get("content-type", "").lower().startswith("multipart/")
        try:
            async with self.admission.place_for(request):
                if request.method == "DELETE":
                    await self.admission.make_room_to_delete()
                await self.app(scope, Body(receive, has_files), send)
        except Problem as refusal:
            await answer_to(request, refusal)(scope, receive, send)
