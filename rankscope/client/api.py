"""The routes that the commands use. Whatever goes wrong becomes a `ServerError` of one line."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import httpx
from pydantic import ValidationError

from rankscope.client.errors import ServerError, Unavailable, refusal
from rankscope.client.sse import Message, messages
from rankscope.client.uploads import Part
from rankscope_schemas.history import BaselineHistory, RunDeltas
from rankscope_schemas.node_history import NodeDetail, NodePage
from rankscope_schemas.report import Model, Report
from rankscope_schemas.scaling import Scaling
from rankscope_schemas.simulation import Simulation

Json = dict[str, Any]
Answer = TypeVar("Answer", bound=Model)

_TIMEOUT = httpx.Timeout(60, connect=10)
# The answer to an upload comes only when the server has stored all of it.
_UPLOAD_TIMEOUT = httpx.Timeout(None, connect=10)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0
_PAGE_SIZE = 100
_LOG_START = "0"


class NotFound(ServerError):
    """The server has no such thing."""


@contextmanager
def connect(url: str, token: str | None) -> Iterator["Api"]:
    if token and not (token.isascii() and token.isprintable()):
        raise ServerError("RANKSCOPE_TOKEN must be printable ASCII")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        http = httpx.Client(base_url=url if "://" in url else f"http://{url}", headers=headers, timeout=_TIMEOUT)
    except (httpx.InvalidURL, ValueError) as error:
        raise ServerError(f"{url} is not a server's address: {error}") from error
    except OSError as error:
        raise ServerError(f"the certificates that SSL_CERT_FILE names cannot be read: {error}") from error
    with http:
        yield Api(http)


class Api:
    def __init__(self, http: httpx.Client) -> None:
        self._http, self.upload_timeout = http, _UPLOAD_TIMEOUT
        self._address = str(http.base_url.copy_with(userinfo=b"")).rstrip("/")

    def submit(self, files: Sequence[Part], fields: Mapping[str, str], key: str | None = None) -> Json:
        return self._upload("/api/runs", files, fields, key)

    def add_evidence(
        self, run_id: str, files: Sequence[Part], fields: Mapping[str, str], key: str | None = None
    ) -> Json:
        return self._upload(f"{_run_path(run_id)}/evidence", files, fields, key)

    def _upload(self, path: str, files: Sequence[Part], fields: Mapping[str, str], key: str | None) -> Json:
        headers = {"Idempotency-Key": key} if key else {}
        return self._call("POST", path, files=files, data=fields, headers=headers, timeout=self.upload_timeout)

    def run(self, run_id: str) -> Json:
        return self._call("GET", _run_path(run_id))

    def delete(self, run_id: str) -> None:
        self._answer("DELETE", _run_path(run_id))

    def simulate(self, request: Simulation, description: Mapping[str, object]) -> Json:
        return self._call("POST", "/api/runs", json={**description, "simulate": request.model_dump()})

    def simulation_of(self, run_id: str) -> Simulation | None:
        """What was asked of the simulator, unless the run was uploaded."""
        events = self._call("GET", f"{_run_path(run_id)}/events")["items"]
        asked = next((event["data"].get("simulation") for event in events if event["type"] == "run.submitted"), None)
        return self._parsed(Simulation, asked) if asked else None

    def finished_run(self, run_id: str) -> Json:
        pauses = _pauses()
        while (run := self.run(run_id))["status"] == "pending":
            time.sleep(next(pauses))
        return run

    def runs(self, filters: Mapping[str, str], limit: int, cursor: str | None) -> Json:
        return self._listed("/api/runs", filters, limit, cursor)

    def all_runs(self, filters: Mapping[str, str]) -> list[Json]:
        return list(self.runs(filters, sys.maxsize, None)["items"])

    def rediagnose(self, run_id: str, key: str) -> Json:
        return self._call("POST", f"{_run_path(run_id)}/diagnoses", headers={"Idempotency-Key": key})

    def dead_letters(self, run_id: str | None) -> list[Json]:
        filters = {} if run_id is None else {"run": run_id}
        return list(self._listed("/api/dead-letters", filters, sys.maxsize, None)["items"])

    def retry(self, letter_id: str) -> Json:
        return self._call("POST", f"/api/dead-letters/{_segment(letter_id)}/retry")

    def nodes(self, filters: Mapping[str, str], limit: int, cursor: str | None) -> NodePage:
        return self._parsed(NodePage, self._listed("/api/nodes", filters, limit, cursor))

    def node(self, name: str, limit: int | None) -> NodeDetail:
        return self._parsed(NodeDetail, self._call("GET", _named_url("nodes", name, {"limit": limit})))

    def correct(self, run_id: str, correction: Mapping[str, object]) -> Json:
        # An argument can hold bytes that are no UTF-8.
        body = json.dumps(correction, ensure_ascii=False).encode(errors="replace")
        headers = {"Content-Type": "application/json"}
        return self._call("POST", f"{_run_path(run_id)}/correction", content=body, headers=headers)

    def _listed(self, path: str, filters: Mapping[str, str], limit: int, cursor: str | None) -> Json:
        """Up to `limit` items as one page, however many requests that takes."""
        items: list[Json] = []
        while True:
            paging = {"limit": min(limit - len(items), _PAGE_SIZE)} | ({"cursor": cursor} if cursor else {})
            page = self._call("GET", path, params={**filters, **paging})
            items, cursor = items + page["items"], page["next"]
            if not cursor or len(items) >= limit:
                return {"items": items, "next": cursor}

    def report(self, run_id: str) -> Report:
        """Waits for it."""
        if (run := self.finished_run(run_id))["status"] == "failed":
            raise ServerError(f"run {run_id} failed: {run['error']}")
        return self._parsed(Report, run)

    def html_report(self, run_id: str) -> str:
        return self._answer("GET", f"{_run_path(run_id)}/report", params={"format": "html"}).text

    def deltas(self, run_id: str) -> RunDeltas:
        self.finished_run(run_id)
        return self._parsed(RunDeltas, self._call("GET", f"{_run_path(run_id)}/deltas"))

    def baseline(self, workload: str, **query: object) -> BaselineHistory:
        return self._parsed(BaselineHistory, self._call("GET", _named_url("baselines", workload, query)))

    def pin(self, workload: str, run_id: str, **query: object) -> BaselineHistory:
        self.finished_run(run_id)
        view = self._call("PUT", _named_url("baselines", workload, query), json={"run_id": run_id})
        return self._parsed(BaselineHistory, view)

    def unpin(self, workload: str, **query: object) -> BaselineHistory:
        return self._parsed(BaselineHistory, self._call("DELETE", _named_url("baselines", workload, query)))

    def scaling(self, workload: str, **query: object) -> Scaling:
        return self._parsed(Scaling, self._call("GET", _named_url("scaling", workload, query)))

    def past_events(self) -> Iterator[Json]:
        with self._event_stream(_LOG_START) as stream:
            for message in stream:
                if message.data is None:  # the server's first comment says that there is no more for now
                    return
                yield json.loads(message.data)
        raise Unavailable(f"{self._address} closed the stream before its last event")

    def follow_events(self, past: bool, warn: Callable[[str], None]) -> Iterator[Json]:
        """Never ends. Once connected, it outlasts any outage, and resumes after the last event that it saw."""
        last_id = _LOG_START if past else None
        pauses, connected, ever_connected = _pauses(), False, False
        while True:
            try:
                with self._event_stream(last_id) as stream:
                    pauses, connected, ever_connected = _pauses(), True, True
                    for message in stream:
                        last_id = message.id or last_id
                        if message.data is not None:
                            yield json.loads(message.data)
            except Unavailable:
                if not ever_connected:
                    raise
            if connected:
                warn(f"lost {self._address}; reconnecting")
                connected = False
            time.sleep(next(pauses))

    @contextmanager
    def _event_stream(self, last_id: str | None) -> Iterator[Iterator[Message]]:
        headers = {"Last-Event-ID": last_id} if last_id else {}
        with self._explained(), self._http.stream("GET", "/api/events", headers=headers) as response:
            if not response.is_success:
                response.read()
                raise refusal(self._address, response)
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                raise self._stranger()
            yield messages(response.iter_bytes())

    def _answer(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._explained():
            response = self._http.request(method, path, **options)
        if response.status_code == httpx.codes.NOT_FOUND:
            raise NotFound(str(refusal(self._address, response)))
        if not response.is_success:
            raise refusal(self._address, response)
        return response

    def _call(self, method: str, path: str, **options: Any) -> Json:
        response = self._answer(method, path, **options)
        try:
            answer: Json = response.json()
        except ValueError as error:
            raise self._stranger() from error
        return answer

    def _parsed(self, model: type[Answer], answer: Json) -> Answer:
        try:
            return model.model_validate(answer)
        except ValidationError as error:
            raise self._stranger() from error

    def _stranger(self) -> ServerError:
        return ServerError(f"{self._address} does not answer like a rankscope server")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):  # waiting does not mend it
                hint = "for a private authority, set SSL_CERT_FILE to its certificate"
                raise ServerError(f"the certificate of {self._address} is not trusted ({error}): {hint}") from error
            hint = "start one with `rankscope serve`, or name it with --url"
            raise Unavailable(f"cannot reach a server at {self._address} ({error}): {hint}") from error
        except httpx.HTTPError as error:
            raise Unavailable(f"the request to {self._address} failed: {str(error) or type(error).__name__}") from error


def _run_path(run_id: str) -> str:
    return f"/api/runs/{_segment(run_id)}"


def _named_url(resource: str, name: str, query: Mapping[str, object]) -> str:
    given = {key: value for key, value in query.items() if value is not None}
    return f"/api/{resource}/{_segment(name)}?{urlencode(given)}"


def _segment(name: str) -> str:
    """Dots are escaped too, or `..` would be taken for a step up."""
    if not name:
        raise ServerError("a workload, a node's name or a run's id cannot be empty")
    return quote(name, safe="", errors="replace").replace(".", "%2E")


def _pauses() -> Iterator[float]:
    pause_s = _FIRST_PAUSE_S
    while True:
        yield pause_s
        pause_s = min(pause_s * 1.5, _LONGEST_PAUSE_S)
