"""One drill: runs go out in waves, and each wave meets a kill."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from random import Random
from threading import Event
from typing import Any

from benchmarks.drill.checks import Kill, Observed
from benchmarks.drill.clients import Clients
from benchmarks.drill.jobs import Job
from benchmarks.drill.logs import Message
from benchmarks.drill.sites import Site
from tests.servers import PATIENCE_S

_CLIENTS = 8
_RUNS_PER_WAVE = 10
_LONGEST_AIM_S = 0.08  # about as long as a stage works on a small run
_LONGEST_OUTAGE_S = 1
_DOUBLE_BLOWS = 0.25
# A stage is killed just after the event that gives it work; anything else, after any of these.
_CUES = {
    "api": "run.submitted",
    "ingest": "evidence.received",
    "diagnose": "evidence.read",
    "advisor": "diagnosis.completed",
}
_OUTBOXES = "SELECT event_id FROM diagnose_outbox UNION ALL SELECT event_id FROM advisor_outbox"


def blows_for(kinds: Sequence[str], runs: int, seed: int) -> list[list[str]]:
    """What each wave kills: every kind in turn, in shuffled rounds, and now and then a second with it."""
    chance, blows = Random(seed), list[list[str]]()
    for _ in range(max(1, round(runs / _RUNS_PER_WAVE / len(kinds)))):
        for kind in chance.sample(kinds, len(kinds)):
            # Never two of NATS at once, for a cluster of three then has no leader to find.
            others = [other for other in kinds if other != kind and "NATS" not in other]
            blows.append([kind, chance.choice(others)] if others and chance.random() < _DOUBLE_BLOWS else [kind])
    return blows


class Drill:
    """The seed fixes the uploads, the victims and the pauses. What a kill interrupts is up to the scheduler."""

    def __init__(self, site: Site, jobs: Sequence[Job], seed: int, say: Callable[[str], None] = lambda _: None) -> None:
        self._site, self._jobs, self._chance, self._say = site, jobs, Random(seed), say
        self._stop = Event()
        self._clients = Clients(site.api_urls, seed, self._stop)
        self._sent: list[Future[None]] = []
        self._received: list[Message] = []
        self._kills: list[Kill] = []

    def run(self, blows: Sequence[Sequence[str]]) -> Observed:
        with ExitStack() as stack:
            stack.enter_context(closing(self._clients))
            self._site.wait_until_whole()
            start = time.monotonic()
            self._threads = stack.enter_context(ThreadPoolExecutor(1 + _CLIENTS))
            stack.callback(self._stop.set)
            subscriber = self._threads.submit(self._site.log.subscribe, self._received.append, self._stop)
            for number, kinds in enumerate(blows):
                self._strike(kinds, self._jobs[number :: len(blows)])
                self._site.wait_until_whole()
            observed = self._observe(list(dict.fromkeys(kind for kinds in blows for kind in kinds)), start)
            self._stop.set()
            subscriber.result()
            return observed

    def _strike(self, kinds: Sequence[str], wave: Sequence[Job]) -> None:
        self._wait(lambda: self._count("run.submitted") >= len(self._sent))  # or all the kills meet the first few runs
        victims = [self._site.victims[kind](self._chance) for kind in kinds]
        cue = _CUES.get(kinds[0]) or self._chance.choice(list(_CUES.values()))
        aim_s, outage_s = self._chance.uniform(0, _LONGEST_AIM_S), self._chance.uniform(0, _LONGEST_OUTAGE_S)
        *early, last = wave
        cues, more = self._count(cue), self._chance.randint(min(1, len(early)), (len(early) + 1) // 2)
        self._sent += [self._threads.submit(self._clients.submit, job) for job in early]
        self._wait(lambda: self._count(cue) >= cues + more)
        time.sleep(aim_s)
        self._sent.append(self._threads.submit(self._clients.submit, last))  # so that even a quick site has work
        in_flight = len(self._sent) - self._count("advice.issued")
        for kind, victim in zip(kinds, victims, strict=True):
            victim.kill()
            self._kills.append(Kill(kind, in_flight))
        self._say(f"killed {' and '.join(kinds)}, with {in_flight} of {len(self._sent)} runs in flight")
        time.sleep(outage_s)
        for victim in victims:
            victim.start()

    def _count(self, event_type: str) -> int:
        return len({event["subject"] for event in self._received if event["type"] == event_type})

    def _wait(self, condition: Callable[[], object], pause_s: float = 0.02) -> bool:
        """Gives up once no new event has come for a long while, and leaves it to the checks to say what is missing."""
        events, deadline = -1, 0.0
        while not condition():
            if (now := len({event["id"] for event in self._received})) != events:
                events, deadline = now, time.monotonic() + PATIENCE_S
            elif time.monotonic() > deadline:
                return False
            time.sleep(pause_s)
        return True

    def _observe(self, kinds: Sequence[str], start: float) -> Observed:
        for request in self._sent:
            request.result()
        log, clients = self._site.log, self._clients
        self._wait(lambda: all(run["status"] != "pending" for run in self._listed()), pause_s=0.5)
        is_drained = self._wait(log.is_drained, pause_s=0.2)  # a late redelivery could still do harm
        seconds, stored = time.monotonic() - start, log.stored()
        self._wait(lambda: {event["id"] for event in stored} <= {event["id"] for event in self._received})
        run_ids = {run["id"] for run in self._listed()}.union(*clients.answers.values())
        return Observed(
            jobs=self._jobs,
            kinds=kinds,
            kills=self._kills,
            runs={run_id: clients.get(f"/api/runs/{run_id}") for run_id in run_ids},
            answers=clients.answers,
            surprises=clients.surprises,
            retries=len(clients.retries),
            stored=stored,
            received=list(self._received),
            waiting_in_outboxes=len(self._site.rows(_OUTBOXES)),
            is_drained=is_drained,
            seconds=seconds,
        )

    def _listed(self) -> list[Any]:
        runs, query = [], dict[str, Any]()
        while page := self._clients.get("/api/runs", limit=100, **query):
            runs += page["items"]
            if not page["next"]:
                break
            query = {"cursor": page["next"]}
        return runs
