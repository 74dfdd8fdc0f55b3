"""Sends the files as one run's feed, and waits for a server that is away."""

import io
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import httpx

from rankscope.client.api import Api, Json
from rankscope.client.errors import Unavailable
from rankscope.client.uploads import file_parts
from rankscope_bundle.sources import Source
from rankscope_schemas.events import FEED_FILE

T = TypeVar("T")

PATIENCE_S = 60  # before the server has ever answered, and after the end; in between there is no limit
_PAUSE_S = 1
_UPLOAD_TIMEOUT = httpx.Timeout(600, connect=10)  # a server that lost its power closes no connection


@dataclass
class Sender:
    api: Api
    feed: str
    run_id: str | None
    fields: Mapping[str, str]
    warn: Callable[[str], None]
    is_ending: Callable[[], bool]
    _key: str = field(default_factory=lambda: uuid.uuid4().hex)
    _has_answered: bool = False

    def send(self, sources: Sequence[Source]) -> None:
        self._patiently(lambda: self._send(sources))

    def run(self, finished: bool) -> Json:
        ask = self.api.finished_run if finished else self.api.run
        return self._patiently(lambda: ask(self.run_id or ""))

    def _send(self, sources: Sequence[Source]) -> None:
        """Safe to repeat: the key keeps it to one run, and a later upload only replaces itself."""
        self.api.upload_timeout = _UPLOAD_TIMEOUT
        files = [*file_parts(sources, self.warn), ("files", (FEED_FILE, io.BytesIO(self.feed.encode()), "text/plain"))]
        if self.run_id:
            self.api.add_evidence(self.run_id, files, {"targets": self.fields["targets"]})
        else:
            self.run_id = self.api.submit(files, self.fields, self._key)["id"]
            self.warn(f"following as run {self.run_id}")

    def _patiently(self, request: Callable[[], T]) -> T:
        deadline, is_told = None, False
        while True:
            try:
                answer = request()
            except Unavailable as error:
                if self.is_ending() or not self._has_answered:
                    deadline = deadline or time.monotonic() + PATIENCE_S
                    if time.monotonic() > deadline:
                        raise
                if not is_told:
                    self.warn(f"{error}; trying again")
                is_told = True
                time.sleep(_PAUSE_S)
            else:
                self._has_answered = True
                return answer
