"""Range queries, within limits on time and size that hold for all of one run's queries together."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from rankscope_ingest.live.prometheus.errors import NoSeries, Unreachable
from rankscope_report.words import printable

_TIMEOUT = httpx.Timeout(30, connect=5)
_MOST_SECONDS = 180
_MOST_ANSWER_BYTES = 64 << 20
_MOST_SAMPLES = 3_000_000


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    points: dict[int, float]  # by the second since 1970


@contextmanager
def connect(url: str) -> Iterator["Prometheus"]:
    """A user and password in the URL are sent as basic authentication, and its path and query are kept."""
    try:
        base = httpx.URL(url)
    except (httpx.InvalidURL, ValueError):
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise NoSeries("the URL must start with http:// or https:// and name a host")
    with httpx.Client(timeout=_TIMEOUT) as http:
        yield Prometheus(http, base)


class Prometheus:
    def __init__(self, http: httpx.Client, base: httpx.URL) -> None:
        self._http, self._url = http, base.copy_with(path=f"{base.path.rstrip('/')}/api/v1/query_range")
        self._address = base.netloc.decode()  # without the user and password
        self._deadline, self._samples = time.monotonic() + _MOST_SECONDS, 0

    def over(self, query: str, start_s: int, end_s: int, step_s: int) -> list[Series]:
        """The last point is at `end_s`. Prometheus refuses more than 11,000 steps."""
        form = {"query": query, "start": start_s + (end_s - start_s) % step_s, "end": end_s, "step": step_s}
        status, body = self._post(form)
        if not httpx.codes.is_success(status):
            raise self._refusal(status, body)
        try:
            answer = json.loads(body)
            found = [
                Series(dict(one["metric"]), {round(at): float(value) for at, value in one.get("values", ())})
                for one in answer["data"]["result"]
            ]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise NoSeries(f"{self._address} does not answer like Prometheus") from None
        self._samples += sum(len(series.points) for series in found)
        if self._samples > _MOST_SAMPLES:
            raise NoSeries(f"the job's hosts have more than {_MOST_SAMPLES:,} samples")
        return found

    def _post(self, form: dict[str, object]) -> tuple[int, bytes]:
        """A GET's URL would not hold the names of many hosts."""
        body = bytearray()
        try:
            with self._http.stream("POST", self._url, data=form) as response:
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > _MOST_ANSWER_BYTES:
                        raise NoSeries(f"an answer of {self._address} is over {_MOST_ANSWER_BYTES >> 20} MiB")
                    if time.monotonic() > self._deadline:
                        raise NoSeries(f"{self._address} took more than {_MOST_SECONDS} s")
        except httpx.HTTPError as error:
            raise Unreachable(f"{self._address} cannot be reached ({type(error).__name__})") from None
        return response.status_code, bytes(body)

    def _refusal(self, status: int, body: bytes) -> NoSeries:
        message = f"{self._address} answered {status} {httpx.codes.get_reason_phrase(status)}"
        if status in (httpx.codes.UNPROCESSABLE_ENTITY, httpx.codes.BAD_REQUEST) and b'"errorType"' in body:
            # Prometheus's own word on a query. A proxy's page might repeat the credentials.
            message += f": {printable(body[:300].decode(errors='replace'))}"
        may_pass = httpx.codes.is_server_error(status) or status == httpx.codes.TOO_MANY_REQUESTS
        return Unreachable(message) if may_pass else NoSeries(message)
