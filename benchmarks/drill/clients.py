"""Clients as the manual asks for them: they try again, at any replica, with the same Idempotency-Key."""

import time
from collections.abc import Sequence
from random import Random
from threading import Event
from typing import Any

import httpx

from benchmarks.drill.jobs import Job
from tests.servers import PATIENCE_S

_PAUSE_S = 0.2
_PERSISTENCE_S = 5 * PATIENCE_S  # one request may meet several restarts in a row
_TRY_LATER = (429, 503)
_ANSWERS_LOST = 0.1  # the share of clients that miss their 202, and send the request again


class Clients:
    """`answers` holds the run id of each 202, by job. `surprises` holds every answer that a client should not get."""

    def __init__(self, api_urls: Sequence[str], seed: int, stop: Event) -> None:
        self._api_urls, self._seed, self._stop = api_urls, seed, stop
        self._http = httpx.Client(timeout=PATIENCE_S, trust_env=False)
        self.answers: dict[str, list[str]] = {}
        self.surprises: list[str] = []
        self.retries: list[str] = []

    def close(self) -> None:
        self._http.close()

    def submit(self, job: Job) -> None:
        chance = Random(f"{self._seed} {job.name}")
        workload = f"drill-{chance.randrange(3)}"
        for _ in range(1 + (chance.random() < _ANSWERS_LOST)):
            accepted = self._ask(
                "POST",
                "/api/runs",
                chance,
                files=[("files", file) for file in job.files().items()],
                data={"name": job.name, "workload": workload},
                headers={"Idempotency-Key": job.name},
            )
            if accepted:
                self.answers.setdefault(job.name, []).append(accepted["id"])
                self.get(f"/api/runs/{accepted['id']}", chance)

    def get(self, path: str, chance: Random | None = None, **query: object) -> Any:
        return self._ask("GET", path, chance or Random(path), params=query)

    def _ask(self, method: str, path: str, chance: Random, **options: Any) -> Any:
        """None after a surprise."""
        deadline, said = time.monotonic() + _PERSISTENCE_S, ""
        while time.monotonic() < deadline and not self._stop.is_set():
            try:
                response = self._http.request(method, chance.choice(self._api_urls) + path, **options)
            except httpx.TransportError as error:
                said = repr(error)
            else:
                if response.is_success:
                    return response.json()
                said = f"{response.status_code} {response.text[:300]}"
                if response.status_code not in _TRY_LATER or "retry-after" not in response.headers:
                    break
            self.retries.append(said)
            time.sleep(_PAUSE_S)
        self.surprises.append(f"{method} {path} gave {said}")
        return None
