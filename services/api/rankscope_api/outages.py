"""Answers a request that cannot end by itself. A frozen dependency gives no error, and keeps its connections open."""

import asyncio
import re
from contextvars import copy_context
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rankscope_api.health import Health, abandon
from rankscope_api.pages.errors import answer_to
from rankscope_api.problems import outage
from rankscope_eventlog.measures import RUN_ID
from rankscope_schemas.events import RUN_ID_PATTERN

_LOOK_EVERY_S = 2
# A request has no time limit, since a large upload is slow by right. Only an outage this long ends it.
OUTAGE_S = 10
_RUN_PATH = re.compile(rf"(?:/api)?/runs/({RUN_ID_PATTERN})(?:/|\Z)")


@dataclass(frozen=True)
class Watching:
    """Runs each request in a task of its own, which knows its run."""

    app: ASGIApp
    health: Health

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        named = _RUN_PATH.match(scope["path"])
        RUN_ID.set(named[1] if named else None)  # also to None: a request inherits from the last on its connection
        request, context, answer = Request(scope), copy_context(), _Answer(send)
        work = asyncio.create_task(self._serve(scope, receive, answer), context=context)
        try:
            error = await self._outage_during(work, answer)
        except asyncio.CancelledError:  # the time to stop is up
            error = ConnectionAbortedError("the server is stopping")
        finally:
            RUN_ID.set(context[RUN_ID])  # an upload learns it late, and uvicorn is the one to log a bug
        if work.done():
            work.result()
            return
        answer.is_muted = True
        abandon(work)
        if error and not answer.has_begun:
            await answer_to(request, outage(request, error))(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app(scope, receive, send)

    async def _outage_during(self, work: asyncio.Task[None], answer: "_Answer") -> OSError | None:
        clock = asyncio.get_running_loop().time
        well_at = clock()
        while not (await asyncio.wait([work], timeout=_LOOK_EVERY_S))[0]:
            if answer.has_begun or not (error := await self.health.trouble()):
                well_at = clock()
            elif clock() - well_at >= OUTAGE_S and not answer.has_begun:
                return error
        return None


@dataclass
class _Answer:
    send: Send
    has_begun: bool = False
    is_muted: bool = False

    async def __call__(self, message: Message) -> None:
        if not self.is_muted:
            self.has_begun = True
            await self.send(message)
