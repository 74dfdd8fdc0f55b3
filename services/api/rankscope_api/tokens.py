"""Which of the server's tokens a caller has. Every check goes through here, so that every guess is counted."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import AnyStr

from starlette.requests import Request

from rankscope_api.guesses import Guesses
from rankscope_api.sessions import Token, unexpired_sessions


@dataclass(frozen=True)
class Tokens:
    known: Sequence[Token]
    guesses: Guesses = field(default_factory=Guesses)

    async def in_header(self, request: Request) -> Token | None:
        scheme, _, offered = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        return await self.matching(request, offered) if scheme.lower() == b"bearer" else None

    async def in_cookie(self, request: Request) -> Token | None:
        sessions = unexpired_sessions("; ".join(request.headers.getlist("cookie")), time.time())
        return await self._find(request, sessions, Token.has_signed) if sessions else None

    async def matching(self, request: Request, offered: bytes) -> Token | None:
        return await self._find(request, [offered], Token.matches)

    async def _find(
        self, request: Request, offers: Sequence[AnyStr], fits: Callable[[Token, AnyStr], bool]
    ) -> Token | None:
        address = request.client.host if request.client else ""
        await self.guesses.wait_turn(address)
        for offered in offers:
            if found := next((token for token in self.known if fits(token, offered)), None):
                return found
            self.guesses.note_wrong(address, offered)
        return None
