"""The loop: look at the files, diagnose them here, send them when that is due, and tell of the server's verdicts."""

import time
from collections.abc import Callable, Hashable, Sequence

from rankscope.client.api import Json
from rankscope.following.mirror import Mirror
from rankscope.following.pacing import Pacing
from rankscope.following.sending import Sender
from rankscope_bundle.errors import InputError
from rankscope_bundle.sources import Source
from rankscope_diagnose.diagnosis import assess
from rankscope_ingest.observe import observe
from rankscope_ingest.workers import Workers
from rankscope_schemas.report import Verdict

_LOOK_EVERY_S = 0.5
_CORE_SHARE = 0.05  # what looking may take in the long run, however large the files are
_SAVED_UP_S = 30  # the share of this much quiet time may be spent at once
_ASK_EVERY_S = 5  # other evidence can revise the run too


class Follower:
    def __init__(self, mirror: Mirror, sender: Sender, show: Callable[[int, Verdict], None]) -> None:
        self._mirror, self._sender, self._show = mirror, sender, show
        self._pacing, self._began = Pacing(), time.monotonic()
        self._judged_version = self._sent_version = 0
        self._gist: Hashable = None
        self._sent_gist: Hashable = None
        self._shown_gist: Hashable = None
        self._ask_at_s = 0.0

    def follow(self, idle_s: float | None) -> Json:
        """Until the sender is ending, or the files are idle. Returns the finished run."""
        mirror, look_at_s, written_s, writes = self._mirror, float(-_SAVED_UP_S), 0.0, 0
        while not self._sender.is_ending():
            if (now_s := self._now_s()) >= look_at_s:
                worked_s = time.process_time()
                mirror.refresh()
                if mirror.writes != writes:
                    written_s, writes = now_s, mirror.writes
                elif idle_s is not None and now_s - written_s >= idle_s:
                    break
                self._look()
                look_at_s = max(look_at_s, now_s - _SAVED_UP_S) + (time.process_time() - worked_s) / _CORE_SHARE
            self._ask()
            time.sleep(_LOOK_EVERY_S)
        return self._end()

    def _look(self) -> None:
        mirror, before = self._mirror, self._gist
        if mirror.version != self._judged_version and mirror.has_content:
            self._gist, self._judged_version = _gist_of_files(mirror.sources), mirror.version
        # A verdict must last for two looks, since the first may have come in the middle of a traceback.
        if self._gist == before and mirror.has_content and mirror.version != self._sent_version:
            has_news = self._gist != self._sent_gist
            if self._pacing.is_due(self._now_s(), has_news):
                self._sender.send(mirror.sources)
                self._pacing.note_upload(self._now_s(), has_news)
                self._sent_version, self._sent_gist, self._ask_at_s = mirror.version, self._gist, 0

    def _ask(self) -> None:
        if not self._sent_version or self._now_s() < self._ask_at_s:
            return
        run = self._sender.run(finished=False)
        self._ask_at_s = 0 if run["status"] == "pending" else self._now_s() + _ASK_EVERY_S
        if run["verdict"] and (gist := _gist_of(verdict := Verdict.model_validate(run["verdict"]))) != self._shown_gist:
            self._shown_gist = gist
            self._show(run["revision"], verdict)

    def _end(self) -> Json:
        self._sender.is_ending = lambda: True
        self._mirror.refresh(to_the_end=True)
        if not self._mirror.sources:
            raise InputError("no file appeared, so nothing was sent")
        if self._mirror.version != self._sent_version:
            self._sender.send(self._mirror.sources)
        return self._sender.run(finished=True)

    def _now_s(self) -> float:
        return time.monotonic() - self._began


def _gist_of(verdict: Verdict) -> Hashable:
    return verdict.cause, verdict.confidence, tuple(verdict.culprits)


def _gist_of_files(sources: Sequence[Source]) -> Hashable:
    try:
        assessment = assess(observe(sources, workers=Workers(1)))
    except InputError:
        return None  # an archive is still being written
    return _gist_of(assessment.verdict), assessment.job.failed
